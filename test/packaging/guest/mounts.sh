#!/bin/bash
# The part that finds stale mounts under the real kubelet and containerd, with
# the daemon in the packages' unit.

socket=/run/containerd/containerd.sock

# start_workload NAME SECONDS MOUNT... starts one pod, whose process is known by
# the time that it sleeps. Each MOUNT is HOST_PATH:MOUNT_PATH[:SUBPATH_EXPR].
# shellcheck disable=SC2154 # cluster.sh sets the image.
start_workload() {
	jq -n --arg name "$1" --arg seconds "$2" --arg image "$image" '
		($ARGS.positional | map(split(":")) | to_entries) as $mounts | {
		apiVersion: "apps/v1", kind: "ReplicaSet", metadata: {name: $name},
		spec: {selector: {matchLabels: {app: $name}}, template: {metadata: {labels: {app: $name}}, spec: {
			nodeName: "node-a", hostNetwork: true, terminationGracePeriodSeconds: 1,
			volumes: ($mounts | map({name: "v\(.key)", hostPath: {path: .value[0]}})),
			containers: [{
				name: "main", image: $image, command: ["/busybox", "sleep", $seconds],
				env: [{name: "NAMESPACE", valueFrom: {fieldRef: {fieldPath: "metadata.namespace"}}}],
				volumeMounts: ($mounts | map({name: "v\(.key)", mountPath: .value[1], subPathExpr: (.value[2] // "")}))
			}]}}}}' --args "${@:3}" |
		api /apis/apps/v1/namespaces/default/replicasets -H 'Content-Type: application/json' --data-binary @- >/dev/null
}

uid_of() { api "/api/v1/namespaces/default/pods?labelSelector=app=$1" | jq -r '.items[].metadata.uid'; }

# The client's own containerd command, in the client's mount namespace.
client_asks_containerd() {
	nsenter --mount --target "$(pgrep -fx '/busybox sleep 300001')" /usr/bin/ctr --address /host/containerd.sock version
}

# mounts_are STATUS "MOUNT_PATH...": exactly these mounts have the status.
mounts_are() {
	same "the $1 mounts" "$2" "$("${hook_sync[@]}" pods stale -l 'app in (client, linked, bystander)' -o json |
		jq -r --arg status "$1" '[.mounts[] | select(.status == $status) | .mountPath] | sort | join(" ")')"
}

# condition_is TEXT: the Node's MountsFresh condition starts so.
condition_is() {
	local got
	got=$(api /api/v1/nodes/node-a | jq -r '.status.conditions[] | select(.type == "MountsFresh") | "\(.status): \(.message)"')
	[[ $got == "$1"* ]] || fail "MountsFresh: want \"$1\", got \"$got\""
}

test_mounts() {
	local hook_sync=(/opt/unpacked/usr/bin/hook-sync) bystander client evictions
	local all_fresh="/data /host/containerd.sock /host/dev /host/modules /host/proc /host/root /host/run /host/sys /host/tmp /lib /lib64 /usr"
	systemctl stop snap.hook-sync.daemon 2>/dev/null || true
	start_cluster
	mkdir -p /opt/app/{v1,v2}/default
	ln -s v1 /opt/app/current
	start_workload client 300001 /var$socket:/host/containerd.sock /usr:/usr /lib:/lib /lib64:/lib64
	# shellcheck disable=SC2016 # The kubelet expands it.
	start_workload linked 300002 '/opt/app:/data:current/$(NAMESPACE)'
	# The unit hides some of these from the daemon, or gives it copies of its own.
	start_workload bystander 300003 /:/host/root /run:/host/run /dev:/host/dev /proc:/host/proc /sys:/host/sys \
		/tmp:/host/tmp /usr/lib/modules:/host/modules /proc/sys:/host/sysctl
	dpkg -x hook-sync_1.0.0_amd64.deb /opt/unpacked
	eventually mounts_are fresh "$all_fresh"
	eventually mounts_are unknown /host/sysctl
	eventually has Server: client_asks_containerd
	bystander=$(uid_of bystander) client=$(uid_of client) evictions=$(requests eviction)
	passed "the bare binary finds 12 real mounts fresh, and the client reaches containerd"

	quietly dpkg -i hook-sync_1.0.0_amd64.deb
	hook_sync=(/usr/bin/hook-sync)
	[[ $(systemctl show -P CapabilityBoundingSet hook-sync) != *cap_sys_* ]] || fail "the unit has a CAP_SYS_ capability"
	eventually condition_is True
	passed "the hardened daemon finds nothing stale"

	systemctl restart containerd
	eventually condition_is "False: 1 pod with a stale mount: default/client-"
	refused containerd.sock client_asks_containerd
	refused "the socket was created again" "${hook_sync[@]}" pods stale --check
	eventually mounts_are stale /host/containerd.sock
	same "the client" "$client" "$(uid_of client)"
	passed "containerd restarts: the client holds the dead socket, and the daemon reports it"

	ln -sfn v2 /opt/app/current
	eventually condition_is "False: 2 pods"
	has "holds /opt/app/v1/default" "${hook_sync[@]}" pods stale
	quietly "${hook_sync[@]}" pods restart --stale -l app=linked --timeout 10m
	eventually condition_is "False: 1 pod with a stale mount: default/client-"
	passed "a link in a subPathExpr moves: it is reported, and pods restart --stale fixes it"

	echo 'restart: {stale: true}' >/etc/hook-sync/config.yaml
	eventually has Server: client_asks_containerd
	eventually mounts_are fresh "$all_fresh"
	eventually condition_is True
	same "evictions" $((evictions + 2)) "$(requests eviction)"
	same "the bystander" "$bystander" "$(uid_of bystander)"
	passed "restart.stale: the daemon evicts the client once, and the new one reaches containerd"
}
