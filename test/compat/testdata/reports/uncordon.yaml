cordon: absent
dryRun: false
node: worker
pods: []
schema: 1
