change: 6
dryRun: false
hooks:
- action: update
  path: a.d/edited
  reason: '*'
revision: "3"
schema: 1
