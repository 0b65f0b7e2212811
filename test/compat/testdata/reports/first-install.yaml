change: 1
dryRun: false
firstInstall: true
hooks:
- action: install
  path: a.d/old-name
  reason: '*'
- action: install
  path: a.d/retired
  reason: '*'
pods: []
restartPending: false
revision: "1"
revisionChanged: false
runs: []
schema: 1
version: '*'
