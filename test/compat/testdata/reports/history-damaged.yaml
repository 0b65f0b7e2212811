dryRun: false
history:
- command: ""
  hooks: []
  id: 1
  problem: '*'
- command: sync
  hooks:
  - action: rename
    from: a.d/old-name
    path: a.d/new-name
    reason: '*'
  - action: remove
    path: a.d/retired
    reason: '*'
    saved: '*'
  - action: install
    path: post-refresh.d/10-ok
    reason: '*'
  - action: install
    path: post-refresh.d/20-fails
    reason: '*'
  - action: install
    path: post-refresh.d/30-not-executable
    reason: '*'
  id: 2
  revision: "2"
  time: '*'
schema: 1
