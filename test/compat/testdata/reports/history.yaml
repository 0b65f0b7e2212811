dryRun: false
history:
- command: sync
  hooks:
  - action: install
    path: a.d/edited
    reason: '*'
  - action: install
    path: a.d/old-name
    reason: '*'
  - action: install
    path: a.d/undone
    reason: '*'
  id: 1
  revision: "1"
  time: '*'
- command: sync
  hooks:
  - action: rename
    from: a.d/old-name
    path: a.d/new-name
    reason: '*'
  - action: update
    path: a.d/undone
    reason: '*'
    saved: '*'
  id: 2
  revision: "2"
  time: '*'
- command: resolve
  hooks:
  - action: update
    edit: true
    path: a.d/edited
    reason: '*'
    saved: '*'
  id: 3
  revision: "2"
  time: '*'
- command: sync
  hooks:
  - action: update
    path: a.d/undone
    reason: '*'
    saved: '*'
  id: 4
  revision: "3"
  time: '*'
- command: undo
  hooks:
  - action: update
    path: a.d/undone
    reason: '*'
    saved: '*'
  id: 5
  revision: "3"
  time: '*'
  undoes: 4
schema: 1
