dryRun: false
hooks:
- action: none
  path: a.d/edited
  reason: '*'
- action: none
  path: a.d/new-name
  reason: '*'
- action: keep
  path: a.d/undone
  reason: '*'
lastVersion: "3"
revision: "3"
schema: 1
version: '*'
