dryRun: false
marker: kept
node: worker
note: '*'
pods:
- action: evict
  name: held
  namespace: worker
  reason: '*'
  state: blocked
  uid: '*'
schema: 1
