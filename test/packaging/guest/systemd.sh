#!/bin/bash
# The part that runs the packages' unit, with its hardening, under real systemd.

test_systemd() {
	local hooks=/etc/hook-sync/hooks inode
	quietly dpkg -i hook-sync_1.0.0_amd64.deb
	same "the unit" "enabled active" "$(systemctl is-enabled hook-sync) $(systemctl is-active hook-sync)"
	edit $hooks
	printf '#!/bin/sh\ntouch /usr/written 2>/run/probe\n' | install /dev/stdin $hooks/reconcile.d/50-probe
	eventually has "Read-only" cat /run/probe
	rm $hooks/reconcile.d/50-probe
	passed "deb: the unit starts and runs hooks, which cannot write to /usr"

	quietly dpkg -i hook-sync_2.0.0_amd64.deb
	at_release 2 $hooks
	same "the unit" active "$(systemctl is-active hook-sync)"
	post_refresh_ran "2" $hooks
	passed "deb: an upgrade keeps the edit, and starts the unit again"

	quietly dpkg -i examples/example-agent_1.0.0_all.deb
	same "the example's unit" "enabled active" "$(systemctl is-enabled hook-sync@example-agent) $(systemctl is-active hook-sync@example-agent)"
	quietly systemctl disable hook-sync hook-sync@example-agent
	printf '#!/bin/sh\ntouch /run/example-ran\n' | install /dev/stdin /etc/example-agent/hooks/reconcile.d/50-probe
	eventually test -e /run/example-ran
	quietly dpkg -i hook-sync_2.0.0_amd64.deb
	same "the units" "active active" "$(states)"
	passed "deb: the template unit runs a package's hooks; daemons that ran without being enabled run after an upgrade"

	quietly systemctl enable hook-sync hook-sync@example-agent
	systemctl stop hook-sync
	quietly dpkg -i hook-sync_2.0.0_amd64.deb
	same "the units" "inactive active" "$(states)"
	passed "deb: a daemon that the operator stopped stays stopped"

	# Leave an update to the daemon itself, inside its sandbox.
	chown 1234:1234 $hooks/report.d/10-plain
	inode=$(stat -c %i $hooks/report.d/10-plain)
	quietly dpkg --unpack hook-sync_1.0.0_amd64.deb
	systemctl start hook-sync 2>/dev/null
	eventually at_release 1 $hooks
	same "the owner" 1234:1234 "$(stat -c %u:%g $hooks/report.d/10-plain)"
	eventually has /var/lib/hook-sync/ find /var/lib/hook-sync -inum "$inode"
	passed "deb: the hardened daemon updates a hook, keeps its owner, and moves the old inode"

	quietly dpkg --configure hook-sync
	quietly dpkg --purge example-agent hook-sync
	same "the units" "inactive inactive" "$(states)"
	same "the enabled units" "" "$(find /etc/systemd/system -name 'hook-sync*')"
	at_release 1 $hooks
	passed "deb: a purge stops the unit, and leaves the edit"

	rpm_put 1.0.0
	quietly rpm --upgrade --nodeps --force-debian examples/example-agent-1.0.0-1.noarch.rpm
	systemctl start hook-sync hook-sync@example-agent
	rpm_put 2.0.0
	same "the units" "active active" "$(states)"
	at_release 2 $hooks
	same "the unit" "enabled active" "$(systemctl is-enabled hook-sync) $(systemctl is-active hook-sync)"
	quietly rpm --erase --force-debian example-agent hook-sync
	same "the units" "inactive inactive" "$(states)"
	at_release 2 $hooks
	passed "rpm: an upgrade starts the unit again; erasing stops it, and leaves the edit"
}

# A template's instance whose package is gone may have failed, which is not running either.
states() { { systemctl is-active hook-sync hook-sync@example-agent || :; } | sed s/failed/inactive/ | xargs; }

# On Debian, rpm does not know that /bin/sh is there.
rpm_put() { quietly rpm --upgrade --nodeps --force-debian "hook-sync-$1-1.x86_64.rpm"; }
