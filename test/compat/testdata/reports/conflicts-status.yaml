dryRun: false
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
lastRefresh:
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
  - action: update
    path: a.d/disabled
    reason: '*'
  - action: keep
    path: a.d/kept
    reason: '*'
  revision: "2"
  schema: 1
  time: '*'
lastVersion: "2"
restartPending: true
revision: "2"
schema: 1
version: '*'
