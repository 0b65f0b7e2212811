package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const fleetNodes = 5000

// fleet times the comparison of a large cluster with a folder of edits. Every Node
// is a copy of one that has really reported.
func (b *bench) fleet() {
	c := b.newCluster()
	defer c.lab.Close()
	folder := filepath.Join(b.dir, "site-edits")
	check(os.WriteFile(filepath.Join(c.root, "etc/hook-sync/hooks/reconcile.d/50-site"), []byte("#!/bin/sh\n"), 0o755))
	b.run(c.binary, "--root", c.root, "edits", "export", folder)
	b.run(c.hookSync("refresh")...)
	var model corev1.Node
	check(c.lab.Do(b.ctx, http.MethodGet, "/api/v1/nodes/"+c.node.Name, nil, &model))
	for i := range 50 { // The images are what makes a real Node large.
		model.Status.Images = append(model.Status.Images, corev1.ContainerImage{Names: []string{
			fmt.Sprintf("registry.example/team/image-%d@sha256:%064d", i, i), fmt.Sprintf("registry.example/team/image-%d:v1.2.3", i),
		}})
	}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range fleetNodes - 1 {
		group.Go(func() error {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("node-%04d", i), Annotations: model.Annotations}, Status: model.Status}
			return c.lab.Do(b.ctx, http.MethodPost, "/api/v1/nodes", node, nil)
		})
	}
	check(group.Wait())

	command := []string{b.binary, "fleet", "--edits", folder, "--kubeconfig", c.lab.AdminKubeconfig}
	out := must(b.command(append(command, "-o", "json")...).Output())
	var listed struct{ Nodes []struct{ Problems []string } }
	check(json.Unmarshal(out, &listed))
	if len(listed.Nodes) != fleetNodes || strings.Contains(fmt.Sprint(listed), "edits") {
		check(fmt.Errorf("fleet listed %d nodes:\n%.1000s", len(listed.Nodes), out))
	}
	work := fmt.Sprintf("fleet --edits with %d Nodes", fleetNodes)
	took := b.race(work, 1, 10, contestant{name: "hook-sync", command: func(int) []string { return command }})[0].wall
	b.target(work, took < time.Second, "under 1 s", "%.2f s", took.Seconds())
}
