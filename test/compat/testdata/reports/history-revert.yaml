change: 8
direction: downgrade
dryRun: false
hooks:
- action: keep
  path: a.d/edited
  reason: '*'
- action: rename
  from: a.d/new-name
  path: a.d/old-name
  reason: '*'
- action: update
  path: a.d/undone
  reason: '*'
lastVersion: "3"
revision: "1"
schema: 1
version: '*'
