dryRun: false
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
