dryRun: false
hooks:
- action: none
  overwritten: 2
  path: a.d/first
  reason: '*'
  warning: true
- action: none
  overwritten: 3
  path: a.d/second
  reason: '*'
  warning: true
lastRefresh:
  hooks:
  - action: install
    path: a.d/first
    reason: '*'
  - action: install
    path: a.d/second
    reason: '*'
  revision: "1"
  schema: 1
  time: '*'
lastVersion: "1"
restartPending: false
revision: "1"
schema: 1
version: '*'
