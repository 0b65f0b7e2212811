dryRun: true
node: worker
pods:
- action: skip
  name: finished
  namespace: worker
  reason: '*'
  uid: '*'
- action: delete
  name: free
  namespace: worker
  reason: '*'
  state: planned
  uid: '*'
- action: delete
  name: held
  namespace: worker
  reason: '*'
  state: planned
  uid: '*'
schema: 1
