dryRun: false
nodes:
- conflictCount: 1
  conflicts:
  - a.d/hook
  kubeletVersion: '*'
  name: worker
  needsAttention: true
  problems:
  - '*'
  - '*'
  reported: true
  restartBlocked: '*'
  restartPending: true
  restartSince: '*'
  revision: "2"
schema: 1
