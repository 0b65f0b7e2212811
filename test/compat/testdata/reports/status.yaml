dryRun: false
hooks:
- action: none
  path: a.d/new-name
  reason: '*'
- action: none
  path: post-refresh.d/10-ok
  reason: '*'
- action: none
  path: post-refresh.d/20-fails
  reason: '*'
- action: none
  path: post-refresh.d/30-not-executable
  reason: '*'
lastRefresh:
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
  revision: "2"
  runs:
  - path: post-refresh.d/10-ok
    result: ok
  - path: post-refresh.d/20-fails
    reason: '*'
    result: failed
  schema: 1
  time: '*'
lastVersion: 2.0.0
restartPending: true
revision: "2"
schema: 1
version: '*'
