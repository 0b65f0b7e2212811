package main

import (
	"github.com/hook-sync/hook-sync/test/container"
	"github.com/hook-sync/hook-sync/test/lab"
)

const hooks = "var/snap/microk8s/common/hooks/reconcile.d"

// refreshMicroK8s does snapd's part of a refresh, and then MicroK8s's: it copies its hooks over the installed ones.
func (m *machine) refreshMicroK8s(revision, certificateCheck string) {
	mount, data := "/snap/microk8s/"+revision, "var/snap/microk8s/"
	m.write(mount+"/scripts/run-lifecycle-hooks.py", "")
	m.write(mount+"/default-hooks/reconcile.d/10-certificates", "#!/bin/sh\n"+certificateCheck+"\n")
	m.write(mount+"/default-hooks/reconcile.d/10-pods-restart", "#!/bin/sh\nkill_host_pods_unless_opted_out\n")
	m.write(mount+"/default-hooks/reconcile.d/20-limits", "#!/bin/sh\nmax_open_files=1024\n")
	m.write(mount+"/default-hooks/reconcile.d/30-network", "#!/bin/sh\napply_network_config\n")
	m.quietly(0, "mkdir -p "+data+"next "+hooks+
		" && if [ -d "+data+"current ]; then cp -a "+data+"current/. "+data+"next; fi && mv "+data+"next "+data+revision+
		" && ln -sfn "+revision+" "+data+"current && ln -sfn "+revision+" snap/microk8s/current"+
		" && cp -r --preserve=mode ."+mount+"/default-hooks/* "+hooks+"/..")
}

func (d *demo) editSurvives() {
	m := d.machine("edge-1")
	m.env = []string{"HOOK_SYNC_SNAP=microk8s"}
	m.refreshMicroK8s("1", "renew_if_expired")
	d.say("edge-1 has a snap that acts as MicroK8s does. The operator edits one hook, and\n" +
		"deletes another. hook-sync's daemon would notice; here we run it by hand.")
	m.quietly(0, "hook-sync sync")
	m.run(0, "sed -i s/1024/65536/ "+hooks+"/20-limits")
	m.run(0, "rm "+hooks+"/30-network")
	m.run(0, "hook-sync sync", "edited here", "deleted here")

	d.say("The snap is refreshed. It has a fix for 10-certificates, and it copies all its\nhooks over the installed ones. The edit is gone, and the deleted hook is back.")
	m.refreshMicroK8s("2", "renew_before_it_expires")
	show := "cd " + hooks + " && grep -v '^#' *"
	m.run(0, show, "=1024", "30-network")
	m.run(0, "hook-sync sync", "restored")
	d.say("The operator's changes are back, and the fix has stayed.")
	m.run(0, show, "=65536", "renew_before_it_expires")
	m.quietly(1, "test -e "+hooks+"/30-network")
}

func (d *demo) conflictIsResolvedOnce() {
	const (
		agent  = "hook-sync --package agent "
		hook   = "setup.d/20-sysctl"
		folder = " ../site-edits"
	)
	release := func(m *machine, version, forward string) {
		m.write("/usr/share/agent/default-hooks/"+hook, "#!/bin/sh\nmax_watches=8192\nmax_instances=128\nip_forward="+forward+"\n")
		m.quietly(0, agent+"refresh --revision "+version)
	}
	nodes, admin := []*machine{d.node("web-1"), d.node("web-2"), d.node("web-3")}, d.admin()
	for _, m := range nodes {
		release(m, "1.0", "0")
	}
	d.say("A team makes an edit on one node, and applies it to all three. The folder\nsite-edits stands for their git repository.")
	nodes[0].run(0, "sed -i s/8192/524288/ etc/agent/hooks/"+hook)
	nodes[0].run(0, agent+"edits export"+folder)
	for _, m := range nodes {
		m.quietly(0, agent+"edits apply"+folder)
		release(m, "2.0", "1")
	}
	d.say("Then version 2.0 changes the same hook, so each node has the conflict.")
	admin.run(1, "hook-sync fleet --check", "web-1, web-2", "web-3", "1 conflict")

	d.say("They resolve it on one node, export again, and apply the folder everywhere.")
	nodes[0].run(0, agent+"resolve "+hook+" --merge")
	nodes[0].run(0, agent+"edits export"+folder)
	nodes[0].quietly(0, agent+"edits apply"+folder)
	for _, m := range nodes[1:] {
		m.run(0, agent+"edits apply"+folder)
	}
	nodes[2].run(0, "cat etc/agent/hooks/"+hook, "=524288", "ip_forward=1")
	admin.run(0, "hook-sync fleet --check --edits"+folder, "web-1, web-2", "web-3")
}

func (d *demo) staleMountIsFixed() {
	m := d.node("worker")
	m.write("/etc/agent/tls.crt", "old")
	m.runDaemonSet("agent", m.root+"/etc/agent/tls.crt", m.inContainer, m.inContainer)
	d.say("A pod mounts a certificate from the host. The certificate is renewed, by\nrenaming a new file into place. The pod is still Ready, and holds the old file.")
	m.quietly(0, "hook-sync pods stale --check")
	m.run(0, "echo new >etc/agent/tls.new && mv etc/agent/tls.new etc/agent/tls.crt")
	m.run(1, "hook-sync pods stale --check", "agent-worker-1", "stale")
	m.run(0, "hook-sync pods restart --stale --wait", "evict")
	m.run(0, "hook-sync pods stale --check")
	m.wantRestarts(1)
}

// limitRollouts lets one node at a time restart pods.
func (d *demo) limitRollouts(anyNode string) {
	const command = "hook-sync rollout init --max-nodes 1 --min-ready 1s"
	d.say("admin$ %s | kubectl apply -f -", command)
	policy := d.admin().quietly(0, command)
	d.do(func() error { return d.lab.Apply(d.ctx, policy) })
	d.do(func() error { // The API server takes a moment to learn of the new rights.
		asNode := d.lab.ClientFor(d.lab.CA.Node(anyNode))
		return lab.Eventually(d.ctx, func() error {
			return asNode.Do(d.ctx, "GET", "/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout-slots", nil, nil)
		})
	})
}

func (d *demo) controlPlaneObeysAPause() {
	const data = "var/snap/microk8s/current"
	m, admin := d.node("control-plane"), d.admin()
	m.env = []string{"HOOK_SYNC_SNAP=microk8s"}
	m.refreshMicroK8s("1", "renew_if_expired")
	m.quietly(0, "touch -h -d '2 hours ago' "+data)
	first, next := readyForAnHour, ready
	if container.OnOwnHost() {
		m.write("/"+data+"/opt/cni/bin/calico", "")
		first, next = m.inContainer, m.inContainer
	}
	m.runDaemonSet("calico", m.root+"/"+data+"/opt/cni/bin", first, next)
	d.say("On a control-plane node, MicroK8s deletes pods after a refresh, whatever the\n" +
		"admin says. hook-sync's daemon takes that over, with MicroK8s's own opt-out file.")
	defer m.startDaemon()()
	m.await("hook-sync status -o json", `"lastRefresh"`)
	m.run(0, "cat "+data+"/var/lock/no-cni-reload", "hook-sync placed")

	d.say("The admin sets a limit and pauses the rollout. Then the snap is refreshed.")
	d.limitRollouts(m.name)
	admin.run(0, "hook-sync rollout pause")
	m.refreshMicroK8s("2", "renew_before_it_expires")
	const fleet = "hook-sync fleet -l kubernetes.io/hostname=control-plane"
	admin.await(fleet, "paused")
	admin.run(0, fleet, "paused")
	m.wantRestarts(0)

	d.say("Calico's pod is stale, and still runs. It is restarted once the pause ends.")
	admin.run(0, "hook-sync rollout resume")
	m.await("hook-sync status -o json", `"restartPending": false`)
	if container.OnOwnHost() { // Otherwise fleet rightly says that the pod's mounts cannot be seen.
		admin.await(fleet, " ok")
		admin.run(0, fleet+" --check")
	}
	m.wantRestarts(1)
	admin.quietly(0, "hook-sync rollout status --check")
}

func (d *demo) badUpgradeStops() {
	const refresh = "hook-sync --package cni refresh --revision "
	var nodes []*machine
	for _, name := range []string{"node-a", "node-b", "node-c"} {
		m := d.node(name)
		m.write("/usr/share/cni/default-hooks/setup.d/10-install", "#!/bin/sh\n")
		m.quietly(0, "hook-sync manifest generate usr/share/cni/default-hooks --host-path /opt/cni/bin && "+refresh+"1.0")
		m.runDaemonSet("cni", "/opt/cni/bin", readyForAnHour, crashing)
		nodes = append(nodes, m)
	}
	admin := d.admin()
	d.say("The limit is still one node. Three nodes run a network plugin, and all get\nversion 2.0 of its package, whose pod crashes.")
	nodes[0].run(0, refresh+"2.0", "cni-node-a-1")
	nodes[1].run(0, refresh+"2.0", "node-a")
	nodes[2].quietly(0, refresh+"2.0")
	admin.run(1, "hook-sync rollout status --check", "cni-node-a-2")
	nodes[0].wantRestarts(1)
	nodes[1].wantRestarts(0)
	nodes[2].wantRestarts(0)
	d.say("One node has lost its pod. The other two wait, with their pods still running.")
}
