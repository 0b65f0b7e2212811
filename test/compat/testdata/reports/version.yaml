dryRun: false
go: '*'
platform: '*'
schema: 1
version: '*'
