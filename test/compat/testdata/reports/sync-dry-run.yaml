direction: upgrade
dryRun: true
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
revision: "1"
schema: 1
version: '*'
