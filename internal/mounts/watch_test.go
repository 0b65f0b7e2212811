package mounts_test

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/test/container"
)

func TestTheWatcherListsPodsOnlyWhenAContainerStarts(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	r := newRig(t)
	r.sh(twoVersions)
	var (
		watcher  mounts.Watcher
		now      = time.Now()
		listed   []*corev1.Pod
		failure  error
		findings []mounts.Finding
	)
	// after lets time pass in steps of 5 s, and then compares the counts.
	after := func(what string, d time.Duration, wantLists, wantStale int) {
		t.Helper()
		lists := 0
		for end := now.Add(d); now.Before(end); {
			now = now.Add(5 * time.Second)
			var err error
			findings, err = watcher.Check(now, func() (containers []mounts.Container, _ error) {
				lists++
				for _, pod := range listed {
					containers = append(containers, mounts.ContainersOf(pod)...)
				}
				return containers, failure
			})
			if !errors.Is(err, failure) {
				t.Fatalf("%s: %v", what, err)
			}
		}
		if stale := len(mounts.With(mounts.Stale, findings)); lists != wantLists || stale != wantStale {
			t.Fatalf("%s: %d lists and %d stale mounts, want %d and %d", what, lists, stale, wantLists, wantStale)
		}
	}
	const step = 5 * time.Second
	after("no container", time.Hour, 60, 0)
	listed = []*corev1.Pod{r.newPod("current", at("/data"))}
	listed[0].Status.ContainerStatuses = []corev1.ContainerStatus{(&container.Container{ID: "hidden"}).Status("main", now)}
	after("a container runs that cannot be seen", time.Minute, 1, 0)
	if mounts.Blind(findings) == "" {
		t.Errorf("it is not blind: %+v", findings)
	}
	listed = nil

	watcher = mounts.Watcher{}
	first := r.newPod("current", at("/data"))
	running := r.start(first)
	r.start(r.newPod("v1", at("/data"))) // A static pod that has no mirror.
	listed = append(listed, first)
	after("the daemon starts", time.Hour, 1, 0)

	sandbox := r.start(r.newPod("v1", at("/data")), func(s *container.Spec) { s.Chroot = "/empty" })
	after("a sandbox starts", time.Minute, 0, 0)
	sandbox.Stop()

	r.sh("ln -sfn v2 current")
	after("the link moves", step, 0, 1)
	after("nothing changes", 2*step, 0, 1)
	if got := watcher.UnchangedFor(findings[0], now); got != 2*step {
		t.Errorf("the path was unchanged for %s", got)
	}
	r.sh("rm -r v2; mkdir v2")
	after("the folder is made again", step, 0, 1)
	if got := watcher.UnchangedFor(findings[0], now); got != 0 {
		t.Errorf("a path that has just changed was unchanged for %s", got)
	}

	second := r.newPod("current", at("/data"))
	r.start(second)
	failure = errors.New("the server is down")
	after("a container starts, and the list fails", 2*step, 2, 1)
	failure = nil
	after("the kubelet has not reported it yet", 2*step, 2, 1)
	listed = append(listed, second)
	after("it has", time.Hour, 1, 1)

	r.start(r.newPod("v1", at("/data")))
	after("a container starts that is never reported", time.Hour, 7, 1)
	watcher.ListAgain()
	after("the caller asks for a list", time.Hour, 1, 1)

	r.sh("mount -t tmpfs cover v2")
	after("a filesystem is mounted", step, 0, 2)
	running.Stop()
	after("a container ends", step, 0, 1)
	if why := mounts.Blind(findings); why != "" {
		t.Error(why)
	}
}
