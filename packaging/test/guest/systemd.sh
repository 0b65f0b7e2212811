#!/bin/bash
# The part that runs the deb's unit, with its hardening, under real systemd.

test_systemd() {
	local hooks=/etc/hook-sync/hooks inode
	dpkg -i hook-sync_1.0.0_amd64.deb >/dev/null
	same "the unit" "enabled active" "$(systemctl is-enabled hook-sync) $(systemctl is-active hook-sync)"
	edit $hooks
	printf '#!/bin/sh\ntouch /usr/written 2>/run/probe\n' | install /dev/stdin $hooks/reconcile.d/50-probe
	eventually has "Read-only" cat /run/probe
	rm $hooks/reconcile.d/50-probe
	passed "deb: the unit starts and runs hooks, which cannot write to /usr"

	dpkg -i hook-sync_2.0.0_amd64.deb >/dev/null
	at_release 2 $hooks
	same "the unit" active "$(systemctl is-active hook-sync)"
	post_refresh_ran "2" $hooks
	passed "deb: an upgrade keeps the edit, and starts the unit again"

	# Leave an update to the daemon itself, inside its sandbox.
	chown 1234:1234 $hooks/report.d/10-plain
	inode=$(stat -c %i $hooks/report.d/10-plain)
	dpkg --unpack hook-sync_1.0.0_amd64.deb >/dev/null
	systemctl start hook-sync 2>/dev/null
	eventually at_release 1 $hooks
	same "the owner" 1234:1234 "$(stat -c %u:%g $hooks/report.d/10-plain)"
	eventually has /var/lib/hook-sync/ find /var/lib/hook-sync -inum "$inode"
	passed "deb: the hardened daemon updates a hook, keeps its owner, and moves the old inode"

	dpkg --purge hook-sync >/dev/null
	same "the unit" inactive "$(systemctl is-active hook-sync)"
	[[ ! -L /etc/systemd/system/multi-user.target.wants/hook-sync.service ]] || fail "the unit is still enabled"
	at_release 1 $hooks
	passed "deb: a purge stops the unit, and leaves the edit"
}
