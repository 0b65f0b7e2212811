#!/bin/bash
# A one-node cluster inside the guest: containerd, etcd, an API server, the
# controllers of ReplicaSets, DaemonSets and budgets, and a kubelet.
# hook-sync gets the node's credentials.

k8s=/etc/kubernetes
server=https://127.0.0.1:16443
image=localhost/agent:1

api() { curl -fsS --cacert $k8s/apiserver.crt -H 'Authorization: Bearer admin' "$server$1" "${@:2}"; }
service() { systemd-run --quiet --unit "$1" -p Restart=always -p TimeoutStopSec=5 "/mnt/$1" "${@:2}"; }

# block_api_server -I refuses its connections; -D lets them in again.
block_api_server() { iptables "$1" INPUT -p tcp --dport 16443 -j REJECT --reject-with tcp-reset; }

# kubeconfig TOKEN
kubeconfig() {
	cat <<YAML
apiVersion: v1
kind: Config
current-context: guest
contexts: [{name: guest, context: {cluster: guest, user: $1}}]
clusters: [{name: guest, cluster: {server: "$server", certificate-authority: $k8s/apiserver.crt}}]
users: [{name: $1, user: {token: $1}}]
YAML
}

# One image of busybox serves as the sandbox and as the agent.
start_containerd() (
	cd "$(mktemp -d)" || exit
	tar -cf layer.tar -C /bin busybox
	jq -n --arg id "sha256:$(sha256sum layer.tar | cut -c-64)" '{architecture: "amd64", os: "linux",
		config: {Cmd: ["/busybox", "sleep", "100000"]}, rootfs: {type: "layers", diff_ids: [$id]}}' >config.json
	jq -n --arg tag $image '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >manifest.json
	cat >/etc/containerd/config.toml <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$image"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
# An emulated CPU is too slow for the defaults, after which containerd gives a container up.
[timeouts]
"io.containerd.timeout.shim.load" = "2m"
"io.containerd.timeout.task.state" = "2m"
TOML
	# A pod's containers share a shim. If a new one cannot reach it within 100 ms, it
	# takes over the shim's socket, and the next restart of containerd loses the pod.
	# Without this annotation, each container gets a shim and a socket of its own.
	install /dev/stdin /usr/local/bin/containerd-shim-runc-v2 <<'SCRIPT'
#!/bin/sh
[ ! -f config.json ] || sed -i 's/"io.kubernetes.cri.sandbox-id"/"sandbox-id"/' config.json
exec /usr/bin/containerd-shim-runc-v2 "$@"
SCRIPT
	mkdir -p /etc/cni/net.d
	echo '{"cniVersion": "0.3.1", "name": "none", "type": "loopback"}' >/etc/cni/net.d/none.conf
	systemctl start containerd
	tar -c layer.tar config.json manifest.json | ctr -n k8s.io images import - >/dev/null
)

start_cluster() {
	if systemctl is-active --quiet kubelet; then
		forget_requests
		return
	fi
	mkdir -p $k8s
	ip address add 192.0.2.1/32 dev lo
	start_containerd
	openssl ecparam -name prime256v1 -genkey -noout -out $k8s/sa.key
	printf '%s\n' admin,admin,1,system:masters node,system:node:node-a,2,system:nodes >$k8s/tokens
	kubeconfig admin >$k8s/admin.conf
	kubeconfig node >$k8s/kubelet.conf
	cat >$k8s/audit.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, delete], resources: [{resources: [pods, pods/eviction]}]}]
YAML
	service etcd --data-dir /run/etcd
	service kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir $k8s \
		--bind-address 127.0.0.1 --advertise-address 192.0.2.1 --secure-port 16443 \
		--endpoint-reconciler-type none --service-cluster-ip-range 10.152.183.0/24 \
		--service-account-issuer $server --service-account-key-file $k8s/sa.key \
		--service-account-signing-key-file $k8s/sa.key --token-auth-file $k8s/tokens \
		--authorization-mode RBAC,Node --enable-admission-plugins NodeRestriction \
		--disable-admission-plugins ServiceAccount --enable-priority-and-fairness=false \
		--audit-policy-file $k8s/audit.yaml --audit-log-path /run/audit.log
	eventually api /readyz
	service kube-controller-manager --kubeconfig $k8s/admin.conf --controllers replicaset,daemonset,disruption \
		--leader-elect=false --secure-port 0
	service kubelet --kubeconfig $k8s/kubelet.conf --node-ip 192.0.2.1 --address 127.0.0.1 \
		--container-runtime-endpoint unix:///run/containerd/containerd.sock
	eventually has '"KubeletReady"' api /api/v1/nodes/node-a
	passed "Kubernetes $(api /version | jq -r .gitVersion) is up, and node-a is Ready"
}

# start_agent HOST_PATH
start_agent() {
	api /apis/apps/v1/namespaces/default/replicasets -H 'Content-Type: application/yaml' --data-binary @- >/dev/null <<YAML
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeName: node-a
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      volumes: [{name: data, hostPath: {path: $1}}]
      containers:
        - name: agent
          image: $image
          command: [/busybox, sleep, "200000"]
          volumeMounts: [{name: data, mountPath: /data}]
YAML
}

stop_agent() {
	api /apis/apps/v1/namespaces/default/replicasets/agent -X DELETE >/dev/null
	api /api/v1/namespaces/default/pods -X DELETE >/dev/null
	eventually has '"items": []' api '/api/v1/namespaces/default/pods?pretty=true'
}

agent_uid() { api /api/v1/namespaces/default/pods | jq -r '.items[].metadata.uid'; }

agent_replaced() { [[ $(agent_uid) != *"$1"* && $(agent_uid) ]]; }

# create_budget allows no disruption of the agent.
create_budget() {
	create_objects <<YAML
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent
  namespace: default
spec: {minAvailable: 1, selector: {matchLabels: {app: agent}}}
YAML
}

# create_objects creates the objects of the YAML documents on its input.
create_objects() (
	cd "$(mktemp -d)" || exit
	csplit --quiet --elide-empty-files --suppress-matched - '/^---$/' '{*}'
	for object in xx*; do
		field() { sed -n "/^$1: /{s///p;q}" "$object"; }
		kind=$(field kind)
		[[ $kind ]] || continue
		group=/apis/$(field apiVersion)
		namespace=$(sed -n '/^metadata:/,/^[a-z]/s/^ *namespace: //p' "$object")
		api "${group/apis\/v1/api/v1}${namespace:+/namespaces/$namespace}/${kind,,}s" \
			-H 'Content-Type: application/yaml' --data-binary "@$object" >/dev/null
	done
)

# agent_holds SNAP/REVISION: the kernel says which folder the one agent has mounted.
agent_holds() {
	same "the agent's folder" "/var/snap/$1/agent" \
		"$(awk '$5 == "/data" {print $4}' "/proc/$(pgrep -fx '/busybox sleep 200000')/mountinfo")"
}

forgotten=0
forget_requests() { forgotten=$(wc -l </run/audit.log); }

# count_requests CONDITION counts the successful requests, apart from trials.
count_requests() {
	tail -n "+$((forgotten + 1))" /run/audit.log |
		jq -s "map(select($1 and .responseStatus.code < 300 and (.requestURI | contains(\"dryRun\") | not))) | length"
}

# requests SUBRESOURCE counts the creates of pods, or of evictions.
requests() { count_requests ".verb == \"create\" and (.objectRef.subresource // \"\") == \"$1\""; }

# deletions counts the pods that the stand-in for MicroK8s has deleted.
deletions() { count_requests '.verb == "delete" and .userAgent == "microk8s"'; }
