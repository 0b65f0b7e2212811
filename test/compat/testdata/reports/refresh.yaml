change: 2
direction: upgrade
dryRun: false
firstInstall: false
hooks:
- action: rename
  from: a.d/old-name
  path: a.d/new-name
  reason: '*'
- action: remove
  path: a.d/retired
  reason: '*'
- action: install
  path: post-refresh.d/10-ok
  reason: '*'
- action: install
  path: post-refresh.d/20-fails
  reason: '*'
- action: install
  path: post-refresh.d/30-not-executable
  reason: '*'
lastVersion: 1.0.0
pods: []
restartPending: true
revision: "2"
revisionChanged: true
runs:
- path: post-refresh.d/10-ok
  result: ok
- output: '*'
  path: post-refresh.d/20-fails
  reason: '*'
  result: failed
- path: post-refresh.d/30-not-executable
  reason: '*'
  result: skipped
schema: 1
version: '*'
