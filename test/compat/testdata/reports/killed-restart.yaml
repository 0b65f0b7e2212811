cordon: lifted
dryRun: false
marker: removed
node: killed
pods:
- action: evict
  name: web-b
  namespace: killed
  reason: '*'
  state: done
  uid: '*'
- action: skip
  name: web-replacement
  namespace: killed
  reason: '*'
  uid: '*'
schema: 1
