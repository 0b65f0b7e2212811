dryRun: false
firstInstall: false
hooks:
- action: none
  path: a.d/new-name
  reason: '*'
- action: keep
  path: post-refresh.d/10-ok
  reason: '*'
- action: none
  path: post-refresh.d/20-fails
  reason: '*'
- action: none
  path: post-refresh.d/30-not-executable
  reason: '*'
lastVersion: 2.0.0
pods: []
restartPending: true
revision: "3"
revisionChanged: false
runs:
- path: post-refresh.d/10-ok
  reason: '*'
  result: unfinished
- path: post-refresh.d/20-fails
  reason: '*'
  result: unfinished
- path: post-refresh.d/30-not-executable
  reason: '*'
  result: skipped
schema: 1
unfinished: true
version: '*'
