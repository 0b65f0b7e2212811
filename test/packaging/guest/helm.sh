#!/bin/bash
# The part that installs the chart, with the image that "make image" has built.
# It uses the helpers of mounts.sh.
# shellcheck disable=SC2154 # cluster.sh and mounts.sh set the variables.

helm() { HOME=/root /mnt/helm --kubeconfig "$k8s/admin.conf" --namespace kube-system "$@"; }

daemonset_pods() { api '/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name=hook-sync'; }

# daemonset_is_ready STALE: its one pod has that value of restart.stale, and is Ready.
daemonset_is_ready() {
	same "the DaemonSet's pods" "$1 true" "$(daemonset_pods | jq -r '.items[] |
		"\(.spec.containers[0].env[] | select(.name == "HOOK_SYNC_RESTART_STALE").value) \(.status.containerStatuses[0].ready)"')"
}

daemonset_says_why() { daemonset_pods | jq -r '.items[].status.containerStatuses[0] | select(.ready | not) | .lastState.terminated.message'; }

slots=/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout-slots

no_slot_is_held() { same "the slots" null "$(api $slots | jq -c .data)"; }

# client_restarted_once UID: the client has been replaced by one eviction, and works again.
client_restarted_once() {
	eventually has Server: client_asks_containerd
	eventually condition_is True
	eventually no_slot_is_held
	[[ $(uid_of client) != "$1" ]] || fail "the client is still the same pod"
	same "evictions" 1 "$(requests eviction)"
	forget_requests
}

# clear_node removes what earlier parts have left.
clear_node() {
	local object
	# Slots do not expire, so a daemon that is removed while it holds one would leave it held.
	! api $slots &>/dev/null || eventually no_slot_is_held
	systemctl stop snap.hook-sync.daemon 2>/dev/null || true
	quietly dpkg --purge hook-sync
	rm -rf /etc/hook-sync
	for object in /apis/apps/v1/namespaces/default/replicasets /api/v1/namespaces/default/pods; do
		quietly api $object -X DELETE
	done
	eventually has '"items": []' api '/api/v1/namespaces/default/pods?pretty=true'
	# No controller takes this taint off a node that has become Ready.
	quietly api /api/v1/nodes/node-a -X PATCH -H 'Content-Type: application/merge-patch+json' -d '{"spec": {"taints": null}}'
	forget_requests
}

test_helm() {
	local admin=(/opt/image/usr/bin/hook-sync --kubeconfig "$k8s/admin.conf") chart=(hook-sync ./hook-sync-1.0.0.tgz) client pid
	start_cluster
	clear_node
	service kube-scheduler --kubeconfig "$k8s/admin.conf" --leader-elect=false --secure-port 0
	dpkg -x hook-sync_1.0.0_amd64.deb /opt/image
	quietly ctr -n k8s.io images import --index-name localhost/hook-sync:1.0.0 hook-sync_1.0.0_image.tar
	start_workload client 300001 "/var$socket:/host/containerd.sock" /usr:/usr /lib:/lib /lib64:/lib64

	quietly helm install "${chart[@]}" --set kubeconfig=/etc/no-such.conf
	eventually has 'cannot use the kubeconfig "/etc/no-such.conf"' daemonset_says_why
	passed "helm install: without credentials, the pod says why and is not Ready"

	quietly helm upgrade "${chart[@]}" --reset-values
	eventually daemonset_is_ready false
	eventually condition_is True
	eventually has Server: client_asks_containerd
	pid=$(pgrep -fx '/usr/bin/hook-sync daemon --host-root /host')
	same "the pod's capabilities" 0000000000040004 "$(awk '/^CapEff/ {print $2}' "/proc/$pid/status")"
	passed "the pod finds the kubelet's credentials, and is Ready with $(awk '/^VmRSS/ {print $2, $3}' "/proc/$pid/status") of memory"

	client=$(uid_of client)
	systemctl restart containerd
	eventually condition_is "False: 1 pod with a stale mount: default/client-"
	refused containerd.sock client_asks_containerd
	refused "1 stale mount in 1 pod" "${admin[@]}" fleet --check
	has '"name": "daemonset"' "${admin[@]}" fleet -o json
	same "the client" "$client" "$(uid_of client)"
	passed "containerd restarts: the Node's condition and fleet show it, and nothing is restarted"

	quietly helm upgrade "${chart[@]}" --set restart.stale=true --take-ownership
	client_restarted_once "$client"
	eventually daemonset_is_ready true
	passed "restart.stale: the client is evicted once under a slot, and the new one reaches containerd"

	quietly dpkg -i hook-sync_1.0.0_amd64.deb
	echo 'restart: {stale: true}' >/etc/hook-sync/config.yaml
	eventually has '"name": "hook-sync"' "${admin[@]}" fleet -o json
	client=$(uid_of client)
	systemctl restart containerd
	client_restarted_once "$client"
	passed "beside the host's daemon, with restart.stale in both: again one eviction"

	quietly helm uninstall hook-sync
	quietly api /api/v1/namespaces/kube-system/configmaps/hook-sync-rollout
	passed "helm uninstall leaves the limit"
}
