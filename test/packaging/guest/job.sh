#!/bin/bash
# Runs inside the guest, from /mnt. Any part can run alone. The parts
# that start the cluster leave it running, so they come last.
set -euo pipefail
exec 2>&1
cd /mnt
export PATH=$PATH:/snap/bin
# shellcheck source=test/packaging/lib.sh
. ./lib.sh
# shellcheck source=test/packaging/guest/cluster.sh
. ./cluster.sh
# shellcheck source=test/packaging/guest/controlplane.sh
. ./controlplane.sh
# shellcheck source=test/packaging/guest/helm.sh
. ./helm.sh
# shellcheck source=test/packaging/guest/mounts.sh
. ./mounts.sh
# shellcheck source=test/packaging/guest/snaps.sh
. ./snaps.sh
# shellcheck source=test/packaging/guest/systemd.sh
. ./systemd.sh

finish() {
	if (($? == 0)); then
		echo PASS
	else
		journalctl --no-pager -n 40 -u snap.hook-sync.daemon -u hook-sync
		journalctl --no-pager -n 40 -u containerd -u kubelet
		tail -n 20 /var/log/pods/*_hook-sync-*/*/*.log 2>/dev/null || true
		journalctl --no-pager -n 20 -p warning
	fi
	stty -F /dev/ttyS1 onlcr # returns once the port has sent everything
}
trap finish EXIT

# eventually COMMAND... retries for ten minutes.
eventually() {
	local deadline=$((SECONDS + 600))
	until ("$@") >/run/last-try 2>&1; do
		((SECONDS < deadline)) || fail "never: $*: $(</run/last-try)"
		sleep 3
	done
}

read -ra parts <parts.txt
run_parts "refresh settings outside systemd controlplane pod mounts helm" "${parts[@]}"
