#!/bin/bash
# Tests the snap under real snapd, and the deb under real systemd, in a qemu
# guest with no network. guest/job.sh lists the parts.
#
#   snap.sh [PART...]
#
# QEMU_ACCEL=kvm makes it quick, where there is KVM.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=test/packaging/lib.sh
. test/packaging/lib.sh
export LC_ALL=C PATH=$PATH:/usr/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hook-sync
guest=$cache/guest-$(sha256sum test/packaging/guest/image.sh | cut -c-12)
work=$(mktemp -d)
job=$work/job
trap 'rm -rf "$work"' EXIT

for tool in qemu-system-x86_64 mmdebstrap mkfs.ext4 mksquashfs; do
	command -v "$tool" >/dev/null ||
		fail "$tool is missing: apt-get install qemu-system-x86 mmdebstrap e2fsprogs squashfs-tools"
done

# Nothing is compressed: an emulated CPU is slow to undo it.
pack() { mksquashfs "$1" "$2" -quiet -no-progress -noappend -all-root -no-xattrs -noI -noD -noF; }

# Releases 1 to 3 are what "make snap" packs, with other shipped hooks.
make_releases() {
	local n tree
	make --silent snap DIST="$work/dist" ARCH=amd64 >/dev/null
	for n in 1 2 3; do
		tree=$work/snap-$n
		ship $n "$work/shipped-$n"
		unsquashfs -quiet -no-progress -dest "$tree" "$work"/dist/*.snap
		rm -r "$tree/default-hooks"
		cp -R "$work/shipped-$n" "$tree/default-hooks"
		sed -i "s/^version:.*/version: '$n'/" "$tree/meta/snap.yaml"
		[[ $n != 3 ]] || sed -i '1a [ ! -e /run/break-configure ] || exit 1' "$tree/meta/hooks/configure"
		pack "$tree" "$job/hook-sync-$n.snap"
		[[ $n == 3 ]] || make --silent dist DIST="$job" ARCHES=amd64 VERSION=$n.0.0 SHIPPED="$work/shipped-$n" >/dev/null
	done
}

# stand_in FILE NAME LINE... packs $work/FILE as the snap NAME.
stand_in() {
	mkdir -p "$work/$1/meta"
	printf '%s\n' "name: $2" "version: '1'" "${@:3}" >"$work/$1/meta/snap.yaml"
	pack "$work/$1" "$job/$1.snap"
}

make_stand_ins() {
	local n hook runner=scripts/run-lifecycle-hooks.py classic=('base: core24' 'confinement: classic')
	# Without these two, snapd would ask the store.
	mkdir -p "$work"/core/{usr/lib/snapd,etc/apparmor.d}
	touch "$work/core/etc/apparmor.d/usr.lib.snapd.snap-confine"
	echo VERSION=2.0 >"$work/core/usr/lib/snapd/info"
	stand_in core core 'type: os'
	stand_in core24 core24 'type: base'

	# Releases 1 and 2 act as MicroK8s 1.32 does: no manifest, a copy over everything,
	# a runner of their own, and a hook that deletes pods.
	for n in 1 2; do
		install -D test/packaging/guest/overwrite "$work/microk8s-$n/meta/hooks/configure"
		install -D test/packaging/guest/runner "$work/microk8s-$n/$runner"
		cp -R "$work/shipped-$n" "$work/microk8s-$n/default-hooks"
		install test/packaging/guest/pods-restart "$work/microk8s-$n/default-hooks/reconcile.d/10-pods-restart"
		rm "$work/microk8s-$n/default-hooks/manifest.yaml"
		stand_in microk8s-$n microk8s "${classic[@]}" "apps: {runner: {command: $runner, daemon: simple}}"
	done
	# Release 3 embeds hook-sync, with the very lines that the docs give.
	install -D "$work/snap-1/bin/hook-sync" "$work/microk8s-3/bin/hook-sync"
	cp -R "$work/shipped-3" "$work/microk8s-3/default-hooks"
	echo 'use_snap_env() { export PYTHONPATH=/of/the/snap; }' | install -D /dev/stdin "$work/microk8s-3/actions/common/utils.sh"
	added_lines microk8s-resources/wrappers/hook-sync.wrapper | install /dev/stdin "$work/microk8s-3/hook-sync.wrapper"
	for hook in install post-refresh configure; do
		{ echo '#!/bin/sh' && added_lines "snap/hooks/$hook"; } | install -D /dev/stdin "$work/microk8s-3/meta/hooks/$hook"
	done
	stand_in microk8s-3 microk8s "${classic[@]}" 'apps: {hook-sync: {command: hook-sync.wrapper}}'
}

# added_lines FILE prints the lines that the guide adds to one of MicroK8s's files.
added_lines() { sed -n "\|^+++ $1\$|,\|^\`\`\`|s/^+\([^+]\)/\1/p" docs/how-to/ship-hooks.md; }

# The guest runs the lab's release of Kubernetes.
add_kubernetes() {
	local bin=${KUBEBUILDER_ASSETS:-$cache/lab/1.34.3/bin}
	[[ -x $bin/kubelet ]] || go test -count=1 ./test/lab >/dev/null
	[[ -x $bin/kubelet ]] || fail "no kubelet in $bin: install micromamba, or set KUBEBUILDER_ASSETS"
	cp "$bin"/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kubelet} "$job"
}

add_chart() {
	make --silent image chart DIST="$job" ARCHES=amd64 VERSION=1.0.0 >/dev/null
	cp "$HELM" "$job/helm"
}

if [[ ! -e $guest/disk ]]; then
	as_root=()
	((EUID == 0)) || as_root=(sudo)
	mkdir -p "$guest"
	"${as_root[@]}" test/packaging/guest/image.sh "$guest"
fi
mkdir "$job"
cp test/packaging/lib.sh test/packaging/guest/*.sh "$job"
echo "$*" >"$job/parts.txt"
make_releases
make_examples "$job"
make_stand_ins
[[ $# != 0 && ! " $* " =~ \ (controlplane|pod|mounts|helm)\  ]] || add_kubernetes
[[ $# != 0 && " $* " != *" helm "* ]] || add_chart
pack "$job" "$work/job.disk"

echo "Testing $(packaging/version.sh); the guest's console goes to $cache/console.log"
# With norandmaps, qemu need not translate a program again each time it starts.
timeout --foreground 90m nice qemu-system-x86_64 -accel "${QEMU_ACCEL:-tcg}" -smp 1 -m 4G \
	-nodefaults -nic none -display none -no-reboot -device virtio-rng-pci \
	-kernel "$guest/vmlinuz" -initrd "$guest/initrd" \
	-append 'root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off norandmaps' \
	-drive "file=$guest/disk,format=raw,if=virtio,snapshot=on" \
	-drive "file=$work/job.disk,format=raw,if=virtio,readonly=on" \
	-serial "file:$cache/console.log" -serial stdio </dev/null |
	sed -u 's/\r$//' | tee "$work/out"
grep -qx PASS "$work/out" || fail "the guest's job did not pass"
