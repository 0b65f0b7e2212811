# The package owns nothing under /etc or /var: hook-sync installs the hooks.
name: example-agent
arch: all
version: ${VERSION}
maintainer: Example <packages@example.com>
description: An example of a package that ships hooks
depends: [hook-sync]
contents:
  - {src: default-hooks, dst: /usr/share/example-agent/default-hooks, type: tree}
  - {src: opt, dst: /opt/example-agent, type: tree}
scripts: {preremove: stop.sh, postremove: removed.sh}
overrides:
  deb:
    scripts: {postinstall: refresh.sh}
rpm:
  # During %post, the old version's retired hooks would still be in the shipped tree.
  scripts: {posttrans: refresh.sh}
