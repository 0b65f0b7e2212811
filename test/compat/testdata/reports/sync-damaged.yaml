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
schema: 1
version: '*'
warnings:
- '*'
