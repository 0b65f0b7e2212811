change: 3
dryRun: false
hooks:
- action: merge
  path: a.d/apart
  reason: '*'
revision: "2"
schema: 1
