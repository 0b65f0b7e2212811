checks:
- findings:
  - command: '*'
    hint: '*'
    message: '*'
    status: warn
  id: hooks
  message: '*'
  status: warn
- findings:
  - hint: '*'
    message: '*'
    status: fail
  id: kubeconfig
  message: '*'
  status: fail
- findings:
  - message: '*'
    status: skip
  id: api-server
  message: '*'
  status: skip
- findings:
  - message: '*'
    status: skip
  id: node-name
  message: '*'
  status: skip
- findings:
  - message: '*'
    status: skip
  id: permissions
  message: '*'
  status: skip
- findings:
  - message: '*'
    status: skip
  id: version-skew
  message: '*'
  status: skip
- findings:
  - message: '*'
    status: ok
  id: serving-certificate
  message: '*'
  status: ok
- findings:
  - hint: '*'
    message: '*'
    status: warn
  - command: '*'
    hint: '*'
    message: '*'
    status: warn
  id: restart
  message: '*'
  status: warn
dryRun: false
schema: 1
