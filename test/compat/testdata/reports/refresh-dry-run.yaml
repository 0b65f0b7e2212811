direction: upgrade
dryRun: true
firstInstall: false
hooks:
- action: conflict
  conflict: true
  path: a.d/hook
  reason: '*'
- action: none
  path: reconcile.d/10-pods-restart
  reason: '*'
lastVersion: "1"
pods:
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
restartPending: false
revision: "2"
revisionChanged: true
runs:
- path: reconcile.d/10-pods-restart
  result: would-run
schema: 1
version: '*'
