#!/bin/bash
# The part in which the stand-in for MicroK8s is a control-plane node. Its own
# runner is live there, and its own hook would delete the pods.
# shellcheck disable=SC2154 # cluster.sh and snaps.sh set the variables.

# left_alone UID: some passes of the daemon and of the runner go by, and restart nothing.
left_alone() {
	sleep 20
	same "the pod" "$1" "$(agent_uid)"
	same "evictions" 0 "$(requests eviction)"
	same "deletions by MicroK8s" 0 "$(deletions)"
}

test_controlplane() {
	local pod theirs=/var/snap/microk8s/current as_admin=(--kubeconfig "$k8s/admin.conf")
	local opt_out=$theirs/var/lock/no-cni-reload restart_hook=/var/snap/microk8s/common/hooks/reconcile.d/10-pods-restart
	start_snapd
	put microk8s-1
	put hook-sync-1
	start_cluster
	mkdir $theirs/{agent,credentials}
	cp "$k8s/kubelet.conf" $theirs/credentials/kubelet.config
	touch $theirs/var/lock/no-flanneld
	start_agent $theirs/agent
	eventually agent_holds microk8s/x1
	create_budget

	pod=$(agent_uid)
	snap set microk8s anything=1
	eventually test ! -e "$theirs/$marker"
	same "deletions by MicroK8s" 1 "$(deletions)"
	eventually agent_replaced "$pod"
	eventually agent_holds microk8s/x1
	passed "alone, the stand-in deletes a fresh pod at snap set, against its budget"

	forget_requests
	pod=$(agent_uid)
	snap set hook-sync snap=microk8s
	eventually has hook-sync cat $opt_out
	snap set microk8s anything=2
	eventually test ! -e "$theirs/$marker"
	left_alone "$pod"
	passed "adopted: its hook stands down, and snap set restarts nothing"

	hook-sync rollout init --max-nodes 1 | create_objects
	quietly hook-sync rollout pause "${as_admin[@]}"
	put microk8s-2
	eventually has paused hook-sync status
	left_alone "$pod"
	agent_holds microk8s/x1
	passed "refresh to x2 under a paused rollout: the pod stays"

	quietly hook-sync rollout resume "${as_admin[@]}"
	eventually has "disruption budget agent" journalctl --no-pager -u snap.hook-sync.daemon
	left_alone "$pod"
	passed "resumed: the budget keeps the pod"

	api /apis/policy/v1/namespaces/default/poddisruptionbudgets/agent -X DELETE >/dev/null
	restarted_once microk8s/x2 1 1
	same "deletions by MicroK8s" 0 "$(deletions)"
	passed "without the budget: exactly one eviction, and the replacement holds x2"

	forget_requests
	pod=$(agent_uid)
	chmod u-x $restart_hook
	eventually has 660 stat -c %a $restart_hook
	has reverted snap revert microk8s
	snap set microk8s anything=3
	left_alone "$pod"
	agent_holds microk8s/x2
	passed "with 10-pods-restart disabled, a revert and snap set restart nothing"

	snap unset hook-sync snap
	eventually test ! -e $opt_out
	passed "snap unset: hook-sync takes its file away"
	stop_agent
	remove microk8s
	remove hook-sync
}
