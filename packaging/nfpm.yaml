# Read by dist.sh, from a folder where it has staged the files.
#
# Nothing under /etc or /var belongs to the package: "hook-sync refresh" installs
# the hooks. So they are not conffiles, and no package manager replaces, renames
# or deletes one.
name: hook-sync
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
homepage: https://github.com/hook-sync/hook-sync
description: |-
  update a Kubernetes node's hook scripts, and keep local edits
  hook-sync updates only the hook scripts that the operator has not changed,
  then restarts the pods on this node that need it after an upgrade. Whatever it
  replaces is kept in a history, from which it can be brought back.
contents:
  - {src: usr/bin/hook-sync, dst: /usr/bin/hook-sync}
  - {src: usr/share/hook-sync, dst: /usr/share/hook-sync, type: tree}
  - {src: usr/share/doc/hook-sync, dst: /usr/share/doc/hook-sync, type: tree}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: deb/changelog.gz, dst: /usr/share/doc/hook-sync/changelog.gz, packager: deb}
  - {src: deb/lintian-overrides, dst: /usr/share/lintian/overrides/hook-sync, packager: deb, file_info: {mode: 0644}}
overrides:
  deb:
    scripts:
      postinstall: deb/postinst
      preremove: deb/prerm
      postremove: deb/postrm
  rpm:
    depends: [/bin/sh]
    scripts:
      preinstall: rpm/pre
      postinstall: rpm/post
      preremove: rpm/preun
      postremove: rpm/postun
rpm:
  buildhost: localhost
  scripts:
    posttrans: rpm/posttrans
