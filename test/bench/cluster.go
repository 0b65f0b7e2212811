package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/test/lab"
)

// cluster is a lab with one node, on which hook-sync is installed.
type cluster struct {
	*bench
	lab  *lab.Lab
	node *lab.Node
	root string
}

// newCluster has no controllers: replacements would only add the same noise to
// both sides.
func (b *bench) newCluster() cluster {
	c := cluster{bench: b, lab: must(lab.Start(b.ctx, lab.Options{NoControllers: true})), root: must(os.MkdirTemp(b.dir, "node"))}
	c.node = must(c.lab.AddNode(b.ctx, "node-a"))
	c.node.StartKubelet()
	b.run(c.hookSync("refresh")...)
	return c
}

func (c cluster) hookSync(args ...string) []string {
	return append([]string{c.binary, "--root", c.root, "--kubeconfig", c.node.Kubeconfig}, args...)
}

func (c cluster) stalePods(count int) (names []string) {
	controller := true
	for i := range count {
		name := fmt.Sprint("agent-", i)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: name, Annotations: map[string]string{lab.OwnStatus: "true"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, UID: types.UID(name), Controller: &controller}},
			},
			Spec: corev1.PodSpec{
				NodeName:   c.node.Name,
				Containers: []corev1.Container{{Name: "agent", Image: "agent", VolumeMounts: []corev1.VolumeMount{{Name: "hooks", MountPath: "/hooks"}}}},
				Volumes:    []corev1.Volume{{Name: "hooks", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: c.root + "/etc/hook-sync/hooks"}}}},
			},
		}
		pod.Status = lab.RunningStatus(pod, time.Now().Add(-time.Hour))
		check(c.lab.CreatePod(c.ctx, pod))
		names = append(names, name)
	}
	return names
}

func (b *bench) pods() {
	const work, count = "restart of 110 stale pods", 110
	c := b.newCluster()
	defer c.lab.Close()
	allGone := func(int) {
		if left := must(c.lab.Pods(b.ctx, c.node.Name)); len(left) > 0 {
			check(fmt.Errorf("%d pods are left", len(left)))
		}
	}
	got := b.race(work, 1, 5,
		contestant{name: "hook-sync pods restart --if-pending", command: func(turn int) []string {
			b.run(c.hookSync("refresh", "--revision", fmt.Sprint(turn), "--config", c.config("restart: {enabled: false}"))...)
			c.stalePods(count)
			return c.hookSync("pods", "restart", "--if-pending")
		}, verify: allGone},
		contestant{name: "one kubectl delete a pod", command: func(int) []string {
			loop := `for pod; do kubectl --kubeconfig "$0" delete pod "$pod" || exit; done`
			return append([]string{"sh", "-c", loop, c.lab.AdminKubeconfig}, c.stalePods(count)...)
		}, verify: allGone})
	faster, cheaper := got[1].times(got[0]), float64(got[1].cpu)/float64(got[0].cpu)
	b.target(work, faster >= 15 && cheaper >= 50 && got[0].mib < 32, "15 times faster, 1/50 of the CPU; under 32 MiB",
		"%.1f times, 1/%.0f; %.1f MiB", faster, cheaper, got[0].mib)
}

func (c cluster) config(content string) string {
	file := filepath.Join(c.root, "config.yaml")
	check(os.WriteFile(file, []byte(content), 0o644))
	return file
}

func (b *bench) idle() {
	c := b.newCluster()
	defer c.lab.Close()
	work, pass := "an idle run reconcile", c.hookSync("run", "reconcile")
	got := b.race(work, 3, 41, always("hook-sync run reconcile", pass...))
	writes, sockets := b.effects(pass...)
	b.target(work, writes == 0 && sockets == 0, "no write, no connection",
		"%d writes, %d sockets; %.1f MiB", writes, sockets, got[0].mib)

	// The first 2,000 passes let the heap reach its working size.
	early, late := c.watchDaemon(2000, 12_000)
	b.target("the idle daemon, over 10,000 passes", late.files <= early.files && late.mib <= early.mib*1.05, "no growth in memory or open files",
		"%.1f to %.1f MiB; %d to %d files", early.mib, late.mib, early.files, late.files)
}

// usage is the least that a process held over 1,000 passes: memory goes up and
// down with the collector, and open files with each hook.
type usage struct {
	mib   float64
	files int
}

func (c cluster) watchDaemon(first, second int64) (early, late usage) {
	counter := filepath.Join(c.root, "passes")
	check(os.WriteFile(counter, nil, 0o644))
	check(os.WriteFile(c.root+"/etc/hook-sync/hooks/reconcile.d/90-count", []byte("#!/bin/sh\nprintf . >>'"+counter+"'\n"), 0o755))
	daemon := c.command(c.hookSync("daemon", "--every", "1ms")...)
	check(daemon.Start())
	defer func() {
		check(daemon.Process.Signal(syscall.SIGTERM))
		check(daemon.Wait())
	}()
	proc := fmt.Sprint("/proc/", daemon.Process.Pid)
	around := func(pass int64) usage {
		least := usage{1e9, 1e9}
		for passes := int64(0); passes < pass+1000; <-time.After(20 * time.Millisecond) {
			if passes = must(os.Stat(counter)).Size(); passes >= pass {
				least = usage{min(least.mib, residentMiB(daemon.Process.Pid)), min(least.files, len(must(os.ReadDir(proc+"/fd"))))}
			}
		}
		return least
	}
	return around(first), around(second)
}

func residentMiB(pid int) float64 {
	_, resident, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmRSS:")
	var kib float64
	must(fmt.Sscan(resident, &kib))
	return kib / 1024
}
