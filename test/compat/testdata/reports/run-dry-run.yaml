dryRun: true
runs:
- path: post-refresh.d/10-ok
  result: would-run
- path: post-refresh.d/20-fails
  result: would-run
- path: post-refresh.d/30-not-executable
  reason: '*'
  result: skipped
schema: 1
