dryRun: false
nodes:
- changes: 2
  conflictCount: 0
  conflicts: []
  error: '*'
  kubeletVersion: '*'
  name: worker
  needsAttention: true
  overwritten: 1
  problems:
  - '*'
  reported: true
  restartPending: false
  revision: "3"
schema: 1
