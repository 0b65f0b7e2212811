dryRun: false
marker: absent
note: '*'
pods: []
schema: 1
