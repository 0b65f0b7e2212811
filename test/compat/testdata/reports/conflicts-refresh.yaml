dryRun: false
firstInstall: false
hooks:
- action: conflict
  conflict: true
  path: a.d/apart
  reason: '*'
- action: conflict
  conflict: true
  path: a.d/clash
  reason: '*'
- action: keep
  path: a.d/deleted
  reason: '*'
  warning: true
- action: keep
  path: a.d/disabled
  reason: '*'
- action: keep
  path: a.d/kept
  reason: '*'
lastVersion: "2"
pods: []
restartPending: true
revision: "2"
revisionChanged: false
runs: []
schema: 1
version: '*'
