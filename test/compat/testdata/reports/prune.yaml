dryRun: false
node: worker
pods:
- action: delete
  name: finished
  namespace: worker
  reason: '*'
  state: done
  uid: '*'
schema: 1
