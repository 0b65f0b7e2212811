conflictCount: 1
conflicts:
- a.d/hook
restartBlocked: '*'
restartPending: true
restartSince: '*'
revision: "2"
schema: 1
