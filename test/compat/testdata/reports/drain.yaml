cordon: set
dryRun: true
node: worker
pods:
- action: evict
  name: finished
  namespace: worker
  reason: '*'
  state: planned
  uid: '*'
- action: evict
  name: free
  namespace: worker
  reason: '*'
  state: planned
  uid: '*'
- action: evict
  name: held
  namespace: worker
  reason: '*'
  state: planned
  uid: '*'
schema: 1
