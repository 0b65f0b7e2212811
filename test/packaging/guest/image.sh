#!/bin/bash
# Builds the guest of "make test-snap" into DIR: Debian 12 with systemd, snapd
# and containerd. It holds nothing of hook-sync, so it can be cached. At boot it
# runs job.sh from its second disk, and powers off.
#
#   image.sh DIR
set -euo pipefail
dir=$1
((EUID == 0)) || { echo "image.sh: building the guest needs root" >&2 && exit 2; }
mkdir -p "$dir"
root=$(mktemp -d "$dir/root.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

packages=(
	linux-image-cloud-amd64 systemd-sysv udev dbus init-system-helpers
	snapd containerd runc containernetworking-plugins iptables iproute2
	busybox-static curl jq openssl procps rpm
)
mmdebstrap --variant=apt --include="${packages[*]}" bookworm "$root"

echo node-a >"$root/etc/hostname"
echo '127.0.0.1 localhost node-a' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
cat >"$root/etc/systemd/system/job.service" <<'UNIT'
[Unit]
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=exec
ExecStartPre=mount -o ro /dev/vdb /mnt
ExecStart=/mnt/job.sh
StandardOutput=file:/dev/ttyS1

[Install]
WantedBy=multi-user.target
UNIT
systemctl --quiet --root="$root" enable job.service
systemctl --quiet --root="$root" disable containerd.service
systemctl --quiet --root="$root" mask apt-daily.timer apt-daily-upgrade.timer \
	e2scrub_reap.service getty.target
# snapd reloads systemd at every step, and the guest needs no generator.
rm "$root"/lib/systemd/system-generators/*

install -m 644 "$root"/boot/vmlinuz-* "$dir/vmlinuz"
install -m 644 "$root"/boot/initrd.img-* "$dir/initrd"
mkfs.ext4 -q -F -d "$root" "$dir/disk.new" 4G
mv "$dir/disk.new" "$dir/disk"
