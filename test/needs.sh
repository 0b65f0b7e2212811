#!/bin/sh
# Says at once what this machine lacks for "make build" or "make test".
#
#   needs.sh build|test
set -u
status=0

lacks() {
	echo "This needs $1" >&2
	status=2
}

has() { command -v "$1" >/dev/null; }

has_kubernetes() {
	for installer in micromamba mamba conda; do
		has "$installer" && return
	done
	for installed in "${XDG_CACHE_HOME:-$HOME/.cache}"/hook-sync/lab/*/.complete; do
		[ -e "$installed" ] && return
	done
	PATH=${KUBEBUILDER_ASSETS:-/nonexistent}:$PATH
	has etcd && has kube-apiserver && has kube-controller-manager
}

has go || lacks "Go 1.26 or later: https://go.dev/doc/install"
[ "$1" = test ] || exit $status

has_kubernetes || lacks "micromamba, mamba or conda to fetch Kubernetes, or else etcd, kube-apiserver and kube-controller-manager in PATH"
for pair in git:git patch:patch script:bsdutils busybox:busybox-static unshare:util-linux dpkg:dpkg rpmbuild:rpm mksquashfs:squashfs-tools; do
	has "${pair%:*}" || lacks "${pair%:*}: install the package ${pair#*:}"
done
/usr/bin/python3 -c 'import yaml' 2>/dev/null || lacks "PyYAML: install the package python3-yaml"
if has unshare && ! unshare --user --map-root-user --mount --pid --fork --mount-proc true 2>/dev/null; then
	lacks "user namespaces; on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
fi
exit $status
