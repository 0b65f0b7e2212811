# "make snap" packs this same file without snapcraft, and refuses a key that it
# does not know: teach packaging/snappack any that you add.
name: hook-sync
title: hook-sync
summary: Update a Kubernetes node's hook scripts, and keep your edits
description: |
  hook-sync updates only the hook scripts that the operator has not changed,
  then restarts the pods on this node that need it after a refresh.

  To look after another snap's hooks: snap set hook-sync snap=NAME
adopt-info: hook-sync
base: core24
grade: stable
# Hooks are the operator's own root scripts, and the snap reads the kubelet's
# credentials and other snaps' folders. No interface grants that.
confinement: classic
platforms:
  amd64:
  arm64:

apps:
  hook-sync:
    command: bin/launch
    completer: share/bash-completion/completions/hook-sync
  daemon:
    command: bin/launch daemon
    daemon: simple
    restart-condition: always
    restart-delay: 5s

parts:
  hook-sync:
    plugin: nil
    source: .
    build-snaps: [go/1.26/stable]
    build-packages: [git, make]
    override-build: |
      version=$(make --silent --no-print-directory version)
      craftctl set version="$version"
      make snap-files DESTDIR="$CRAFT_PART_INSTALL"
