package main

import "github.com/hook-sync/hook-sync/test/lab"

func (d *demo) editSurvives() {
	const hooks = "var/snap/microk8s/common/hooks/reconcile.d"
	m := d.machine("edge-1")
	m.env = []string{"HOOK_SYNC_SNAP=microk8s"}
	// release does snapd's part of a refresh, and then MicroK8s's: it copies its hooks over the installed ones.
	release := func(revision, certificateCheck string) {
		mount := "/snap/microk8s/" + revision
		m.write(mount+"/scripts/run-lifecycle-hooks.py", "")
		m.write(mount+"/default-hooks/reconcile.d/10-certificates", "#!/bin/sh\n"+certificateCheck+"\n")
		m.write(mount+"/default-hooks/reconcile.d/20-limits", "#!/bin/sh\nmax_open_files=1024\n")
		m.write(mount+"/default-hooks/reconcile.d/30-network", "#!/bin/sh\napply_network_config\n")
		m.quietly(0, "mkdir -p var/snap/microk8s/"+revision+" "+hooks+
			" && ln -sfn "+revision+" snap/microk8s/current && ln -sfn "+revision+" var/snap/microk8s/current"+
			" && cp -r --preserve=mode ."+mount+"/default-hooks/* "+hooks+"/..")
	}
	release("1", "renew_if_expired")
	d.say("edge-1 has a snap that acts as MicroK8s does. The operator edits one hook, and\n" +
		"deletes another. hook-sync's daemon would notice; here we run it by hand.")
	m.quietly(0, "hook-sync sync")
	m.run(0, "sed -i s/1024/65536/ "+hooks+"/20-limits")
	m.run(0, "rm "+hooks+"/30-network")
	m.run(0, "hook-sync sync", "edited here", "deleted here")

	d.say("The snap is refreshed. It has a fix for 10-certificates, and it copies all its\nhooks over the installed ones. The edit is gone, and the deleted hook is back.")
	release("2", "renew_before_it_expires")
	show := "cd " + hooks + " && grep -v '^#' *"
	m.run(0, show, "=1024", "30-network")
	m.run(0, "hook-sync sync", "restored")
	d.say("The operator's changes are back, and the fix has stayed.")
	m.run(0, show, "=65536", "renew_before_it_expires")
	m.quietly(1, "test -e "+hooks+"/30-network")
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
	admin := d.machine("admin")
	admin.env = []string{"KUBECONFIG=" + d.lab.AdminKubeconfig}
	d.say("Three nodes run a network plugin. The admin lets one node at a time restart pods:\n\n" +
		"admin$ hook-sync rollout init --max-nodes 1 | kubectl apply -f -")
	policy := admin.quietly(0, "hook-sync rollout init --max-nodes 1")
	d.do(func() error { return d.lab.Apply(d.ctx, policy) })
	d.do(func() error { // The API server takes a moment to learn of the new rights.
		asNode := d.lab.ClientFor(d.lab.CA.Node("node-a"))
		return lab.Eventually(d.ctx, func() error {
			return asNode.Do(d.ctx, "GET", "/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout", nil, nil)
		})
	})

	d.say("All three get version 2.0 of its package, whose pod crashes.")
	nodes[0].run(0, refresh+"2.0", "cni-node-a-1")
	nodes[1].run(0, refresh+"2.0", "node-a")
	nodes[2].quietly(0, refresh+"2.0")
	admin.run(1, "hook-sync rollout status --check", "cni-node-a-2")
	nodes[0].wantRestarts(1)
	nodes[1].wantRestarts(0)
	nodes[2].wantRestarts(0)
	d.say("One node has lost its pod. The other two wait, with their pods still running.")
}
