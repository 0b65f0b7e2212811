dryRun: false
mismatches:
- path: a.d/new-name
  reason: '*'
schema: 1
