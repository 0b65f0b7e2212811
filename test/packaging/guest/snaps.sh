#!/bin/bash
# The parts that use snapd.

common=/var/snap/hook-sync/common
hooks=$common/hooks

start_snapd() {
	[[ ! -e /snap/core24 ]] || return 0
	snap wait system seed.loaded
	has installed snap install --dangerous core.snap
	has installed snap install --dangerous core24.snap
	passed "$(snap version | grep '^snapd' | xargs) is up"
}

# A local file both installs and refreshes. Its revisions are x1, x2 and so on.
put() { has installed snap install --dangerous --classic "$1.snap"; }
revision() { readlink /snap/hook-sync/current; }
daemon_pid() { systemctl show --value -p MainPID snap.hook-sync.daemon; }
remove() { has removed snap remove --purge "$1"; }

# action HOOK [FLAG...] prints what a sync would do to the hook.
action() { hook-sync status -o json "${@:2}" | jq -r --arg path "$1" '.hooks[] | select(.path == $path) | .action'; }

test_refresh() {
	start_snapd
	put hook-sync-1
	has "10-plain 1" hook-sync run report
	has "running" systemctl show -p SubState snap.hook-sync.daemon
	hook-sync status --check >/dev/null
	post_refresh_ran "" $hooks
	passed "install: the hooks are in place, the daemon runs, post-refresh.d did not"

	edit $hooks
	same "the edit's action" keep "$(action report.d/20-edited)"
	passed "edit: status says keep"

	# The second process hides in every way that it can.
	printf '#!/bin/sh\nsleep 7001 &\nsetsid env -i sleep 7002 &\n' | install /dev/stdin $hooks/post-refresh.d/90-leaves
	put hook-sync-2
	has "would block the snap's next refresh" hook-sync status
	! grep -qsax '700[12]' -z /proc/[0-9]*/cmdline || fail "a hook's process still runs"
	passed "refresh: the processes that a hook left behind are ended"
	at_release 2 $hooks
	post_refresh_ran "2" $hooks
	same "the edit's action" conflict "$(action report.d/20-edited)"
	passed "refresh: one hook updated, one retired, the edit kept, post-refresh.d once"
	has conflict snap info --verbose hook-sync
	passed "health: snap info shows the conflict"

	has reverted snap revert hook-sync
	at_release 1 $hooks
	post_refresh_ran "2 1" $hooks
	passed "revert: release 1's hooks are back, the edit kept"

	touch /run/break-configure
	refused configure snap install --dangerous --classic hook-sync-3.snap
	same "the revision" x1 "$(revision)"
	eventually post_refresh_ran "2 1 3 1" $hooks
	at_release 1 $hooks
	passed "rollback: configure failed, and the old daemon took release 3's hooks back"

	rm /run/break-configure
	put hook-sync-3
	at_release 3 $hooks
	post_refresh_ran "2 1 3 1 3" $hooks
	passed "second try: release 3 is in place as $(revision), the edit kept"

	# From here on, only the history holds the edit.
	hook-sync resolve report.d/20-edited --take-default >/dev/null
	echo 'echo second edit' >>$hooks/report.d/10-plain
	remove hook-sync
	[[ ! -e $common && ! -e /etc/systemd/system/snap.hook-sync.daemon.service ]] || fail "the snap is still there"
	passed "remove --purge: the snap and its folders are gone"

	put hook-sync-3
	snap stop hook-sync >/dev/null
	rm -r $hooks $common/hook-sync
	tar -C $common -xzf /var/backups/hook-sync-snap-*.tar.gz
	snap start hook-sync >/dev/null
	has "second edit" $hooks/report.d/10-plain
	hook-sync undo >/dev/null
	has "my edit" $hooks/report.d/20-edited
	passed "restore from /var/backups: one edit is in place, and undo brings back the other"
	remove hook-sync
}

test_settings() {
	local before config=$'# mine\nrestart: {concurrency: 3}'
	start_snapd
	put hook-sync-1
	echo "$config" >$common/hook-sync.yaml
	before=$(daemon_pid)
	refused 'sync.merge: must be true or false' snap set hook-sync sync.merge=maybe
	refused 'must be 1 or more' snap set hook-sync restart.concurrency=0
	refused 'cannot find snap "absent"' snap set hook-sync snap=absent
	refused 'takes an absolute path' snap set hook-sync kubeconfig=kubelet.conf
	refused 'restart.enable is not a setting' snap set hook-sync restart.enable=false
	same "the daemon" "$before" "$(daemon_pid)"
	[[ ! -e /var/snap/hook-sync/current/settings.env ]] || fail "a refused value was saved"
	passed "snap set: five bad values are refused, and change nothing"

	# shellcheck disable=SC2016 # It must stay text.
	local paths='/opt/a b:/opt/$(touch /run/expanded)'
	snap set hook-sync restart.enabled=false "restart.host-paths=$paths"
	eventually has "HOOK_SYNC_RESTART=false" daemon_environ
	has "HOOK_SYNC_HOST_PATH=$paths" daemon_environ
	[[ ! -e /run/expanded ]] || fail "a value was run as a command"
	same "the config file" "$config" "$(<$common/hook-sync.yaml)"
	passed "snap set: good values reach the daemon as text, and the config file is untouched"

	echo 'restart: [' >$common/hook-sync.yaml
	edit $hooks
	put hook-sync-2
	at_release 2 $hooks
	has "HOOK_SYNC_RESTART=false" daemon_environ
	passed "refresh: the values carry over, and a broken config file causes no rollback"
	remove hook-sync
}

daemon_environ() { tr '\0' '\n' <"/proc/$(daemon_pid)/environ"; }

# operated N HOOKS: the hooks are release N's, with all of the operator's changes.
operated() {
	at_release "$1" "$2"
	same "the disabled hook's mode" 660 "$(stat -c %a "$2/reconcile.d/10-pods-restart")"
	[[ ! -e $2/post-refresh.d/10-log ]] || fail "the deleted hook is back"
	has mine "$2/reconcile.d/50-local"
}

# restores N: the history has N changes that put the disabled hook back.
restores() {
	same "restores" "$1" "$(hook-sync history -o json |
		jq '[.history[].hooks[] | select(.path == "reconcile.d/10-pods-restart" and (.reason | contains("restored")))] | length')"
}

test_outside() {
	local theirs=/var/snap/microk8s/common/hooks state=/var/snap/microk8s/common/hook-sync/state.json
	start_snapd
	put microk8s-1
	put hook-sync-1
	has "snap set hook-sync snap=microk8s" hook-sync status
	snap set hook-sync snap=microk8s
	# Only a sync stores the source. An edit before that would have no record.
	eventually has '"source"' cat $state
	passed "status points to the stand-in, and snap=microk8s adopts it"

	edit $theirs
	chmod a-x $theirs/reconcile.d/10-pods-restart
	rm $theirs/post-refresh.d/10-log
	printf '#!/bin/sh\necho mine\n' | install /dev/stdin $theirs/reconcile.d/50-local
	eventually has 50-local cat $state
	passed "one hook edited, one disabled, one deleted, one added: the daemon records that"

	touch $theirs/../hold-configure
	snap set microk8s anything=1 &
	eventually test -e $theirs/post-refresh.d/10-log
	eventually at_release 1 $theirs
	eventually has 660 stat -c %a $theirs/reconcile.d/10-pods-restart
	same "what stands in for the deleted hook" 0 "$(stat -c %s $theirs/post-refresh.d/10-log)"
	passed "snap set: their configure overwrites the hooks, and the edits are back while it still runs"

	rm $theirs/../hold-configure
	wait $!
	eventually operated 1 $theirs
	restores 1
	quietly hook-sync status --check
	passed "once it has ended, the deleted hook is gone, and the restore is in the history"

	put microk8s-2
	eventually operated 2 $theirs
	restores 2
	same "the edit's action" conflict "$(action report.d/20-edited)"
	passed "refresh: restored, one hook updated, one retired, and the edit in conflict"

	has reverted snap revert microk8s
	eventually operated 1 $theirs
	restores 3
	quietly hook-sync status --check
	passed "revert: restored, with release 1's hooks and no conflict"

	snap stop hook-sync >/dev/null
	snap set microk8s anything=2
	same "the hook after their configure" "20-edited 1" "$($theirs/report.d/20-edited)"
	quietly hook-sync sync
	operated 1 $theirs
	passed "with the daemon stopped, the next sync restores"

	snap set hook-sync sync.restore-edits=false
	snap set microk8s anything=3
	has "overwrote your edit" hook-sync sync
	quietly hook-sync undo
	operated 1 $theirs
	passed "sync.restore-edits=false: the overwrite is reported, and undo reverses it"

	quietly hook-sync resolve post-refresh.d/10-log --take-default
	# shellcheck disable=SC2016 # The hook expands it.
	printf '#!/bin/sh\necho "$PYTHONPATH" >/run/environment\n' | install /dev/stdin $theirs/post-refresh.d/90-environment
	put microk8s-3
	at_release 3 $theirs
	post_refresh_ran "3" $theirs
	same "the hooks' PYTHONPATH" /of/the/snap "$(</run/environment)"
	passed "with the lines of docs/how-to/ship-hooks.md, their own refresh keeps the edit, and hooks their environment"

	has "microk8s.hook-sync resolve report.d/20-edited --keep" microk8s.hook-sync status
	quietly microk8s.hook-sync resolve report.d/20-edited --keep
	passed "their copy of hook-sync suggests its own command, which works"

	remove microk8s
	put hook-sync-2
	passed "with that snap gone, ours still refreshes"
	remove hook-sync
}

test_pod() {
	local second theirs=/var/snap/microk8s/current
	start_snapd
	put hook-sync-1
	mkdir /var/snap/hook-sync/current/agent
	start_cluster
	start_agent /var/snap/hook-sync/current/agent
	eventually agent_holds hook-sync/x1
	passed "a real pod mounts current/agent, and holds x1"

	block_api_server -I
	put hook-sync-2
	agent_holds hook-sync/x1
	[[ -e /var/snap/hook-sync/x2/$marker ]] || fail "the restart marker is not set"
	passed "refresh to x2, API server unreachable: the pod still holds x1, the marker waits"

	block_api_server -D
	restarted_once hook-sync/x2 1 2
	second=$(agent_uid)
	passed "API server back: one eviction, and the replacement holds x2"

	snap set hook-sync restart.timeout=100s
	touch /var/snap/hook-sync/x2/$marker
	eventually test ! -e /var/snap/hook-sync/x2/$marker
	same "the pod" "$second" "$(agent_uid)"
	same "evictions" 1 "$(requests eviction)"
	passed "configure, a daemon restart and a touched marker restart nothing"

	has reverted snap revert hook-sync
	restarted_once hook-sync/x1 2 3
	passed "revert: one more eviction, and the replacement holds x1"

	stop_agent
	put microk8s-1
	mkdir $theirs/{agent,credentials}
	cp /etc/kubernetes/kubelet.conf $theirs/credentials/kubelet.config
	touch $theirs/var/lock/clustered.lock
	start_agent $theirs/agent
	eventually agent_holds microk8s/x1
	snap set hook-sync snap=microk8s
	eventually test ! -e $theirs/$marker
	same "evictions" 2 "$(requests eviction)"
	passed "a stand-in MicroK8s worker: adopting it restarts no fresh pod"

	put microk8s-1
	restarted_once microk8s/x2 3 5
	passed "its refresh: our daemon evicts once, and the replacement holds x2"
}

marker=var/lock/snapdata-mounts-need-reload

# restarted_once SNAP/REVISION EVICTIONS_SO_FAR PODS_SO_FAR
restarted_once() {
	eventually agent_holds "$1"
	eventually test ! -e "/var/snap/$1/$marker"
	sleep 15 # three passes of the daemon
	same "evictions" "$2" "$(requests eviction)"
	same "pods created" "$3" "$(requests "")"
}
