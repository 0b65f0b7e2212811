change: 3
direction: downgrade
dryRun: false
hooks:
- action: keep
  path: a.d/deleted
  reason: '*'
- action: install
  path: a.d/disabled
  reason: '*'
- action: keep
  path: a.d/edited
  reason: '*'
- action: none
  path: a.d/stays
  reason: '*'
- action: install
  path: a.d/untouched
  reason: '*'
lastVersion: "2"
revision: "1"
schema: 1
version: '*'
