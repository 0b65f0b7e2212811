dryRun: false
hooks:
- action: conflict
  conflict: true
  diff: '*'
  path: a.d/apart
  reason: '*'
- action: conflict
  conflict: true
  diff: '*'
  path: a.d/clash
  reason: '*'
- action: keep
  diff: '*'
  path: a.d/deleted
  reason: '*'
  warning: true
- action: keep
  diff: '*'
  path: a.d/disabled
  reason: '*'
- action: keep
  diff: '*'
  path: a.d/kept
  reason: '*'
schema: 1
