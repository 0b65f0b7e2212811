dryRun: false
file: '*'
renames:
- from: a.d/old-name
  path: a.d/new-name
retired:
- a.d/retired
schema: 1
shipped:
- a.d/new-name
- post-refresh.d/10-ok
- post-refresh.d/20-fails
- post-refresh.d/30-not-executable
version: '*'
