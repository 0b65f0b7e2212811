package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

func ofType(kind corev1.HostPathType) change {
	return func(p *corev1.Pod) { p.Spec.Volumes[0].HostPath.Type = &kind }
}

func TestAPodWaitsUntilItsReplacementCanStart(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.workload("DaemonSet", "cni", 1)
	cni := w.awaitReady(1)[0].Name
	w.pod("step", ownedBy("Workflow", "build"), func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever })
	w.pod("needs-file", mounting(w.data("current/token")), ofType(corev1.HostPathFile))
	w.pod("movable")
	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name, `{"spec":{"taints":[{"key":"repair","effect":"NoSchedule"}]}}`, nil)
	w.beginRound()
	want := map[string]string{
		cni: "evict waiting: taint repair:NoSchedule", "step": "skip: restartPolicy is Never",
		"needs-file": "evict waiting: no longer of type File", "movable": "evict planned",
	}
	w.restart(0, "--dry-run").wantPods(want)
	want["movable"] = "evict done"
	w.restart(75).wantPrompt().wantPods(want)
	w.run(75, "pods", "restart").wantPrompt()
	w.run(0, "status").wantSaid(cni + " waits")
	w.doctor(0).want("restart", "warn", "needs-file waits")
	w.run(0, "pods", "stale").wantSaid("needs-file", "unknown")

	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name, `{"spec":{"taints":null}}`, nil)
	w.write(w.data("current/token"), "")
	w.restart(0).wantPods(map[string]string{cni: "evict done", "needs-file": "evict done", "step": "skip"})
}

func TestATaintThatComesDuringARestartSparesTheRemainingPods(t *testing.T) {
	w := newWorld(t)
	w.pod("first", ownedBy("DaemonSet", "first"))
	w.pod("second", ownedBy("DaemonSet", "second"))
	w.setMarker()
	w.onRemoval(func(*http.Request) {
		w.do(http.MethodPatch, "/api/v1/nodes/"+w.name, `{"spec":{"taints":[{"key":"repair","effect":"NoSchedule"}]}}`, nil)
		time.Sleep(time.Second) // The Node is read once a second.
	})
	w.restart(75, "--concurrency", "1").wantPods(map[string]string{"first": "evict done", "second": "evict waiting: taint repair:NoSchedule"})
}

func podsWaitWhereARestartWouldNotHelp(w *world) {
	disk, made := filepath.Join(w.root, "disk"), filepath.Join(w.root, "made")
	w.check(exec.Command("sh", "-c", `mkdir "$0" "$1" && mount -t tmpfs data "$0" && touch "$0/table"`, disk, made).Run())
	w.withContainer("db", holding(disk))
	w.withContainer("agent", holding(made), ofType(corev1.HostPathDirectoryOrCreate))
	w.check(exec.Command("umount", "--lazy", disk).Run())
	w.check(os.Remove(made))
	w.run(0, "pods", "stale").wantSaid("does not restart " + w.name + "/db")
	w.run(75, "pods", "restart", "--stale", "-o", "json").wantPods(map[string]string{"db": "evict waiting: unmounted", "agent": "evict done: makes it again"})
}

func TestWithNoViewOfTheContainersNothingIsCalledFresh(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.pod("agent", holding(w.root))
	w.run(1, "pods", "stale", "--check").wantSaid("cannot see the containers' processes")
	daemon, stop := w.startDaemon()
	w.awaitMountsFresh("Unknown NotChecked")
	daemon.awaitSaid("cannot see the containers' processes")
	if row := w.fleetRow(1); !strings.Contains(fmt.Sprint(row.Problems), "cannot see the containers' processes") {
		t.Errorf("fleet says %q", row.Problems)
	}
	stop()

	// What a daemon has found counts only while it runs.
	w.do(http.MethodDelete, lab.PodPath(w.newPod("agent"))+"?gracePeriodSeconds=0", nil, nil)
	_, stop = w.startDaemon()
	w.awaitMountsFresh("True Fresh")
	stop()
	w.refresh()
	w.wantCondition("MountsFresh", "Unknown NotChecked")
	w.fleetRow(0)
}

func TestMountsFreshIsLeftToThePackageWhoseDaemonChecksThem(t *testing.T) {
	w := newWorld(t).makeHealthy()
	agent := w.hostPackage("agent")
	agent.unpack("1")
	agent.refreshTo("1")
	_, stopAgent := w.startDaemon("--package", "agent")
	w.awaitMountsFresh("True Fresh")
	_, stopSnap := w.startDaemon()
	w.eventually(func() error { return w.published(`"packages":["snap.k8s","agent"]`) })
	w.awaitFileHolds(w.data("common/hook-sync/status.json"), `"MountsFresh"`)

	stopSnap()
	w.refresh()
	w.wantCondition("MountsFresh", "True Fresh")
	stopAgent()
	agent.refreshTo("1")
	w.wantCondition("MountsFresh", "Unknown NotChecked")
}

func TestOneUpgradeIsOneRoundIfTheDaemonMeetsItFirst(t *testing.T) {
	w := newWorld(t)
	agent := w.hostPackage("agent")
	w.write(agent.shipped()+"/post-refresh.d/10-count", "#!/bin/sh\necho ran >>\"$HOOK_SYNC_ROOT/log\"\n")
	agent.unpack("1")
	agent.refreshTo("1")
	w.pod("agent", mounting(agent.mounted()))
	agent.unpack("2")
	_, stop := w.startDaemon("--package", "agent")
	defer stop()
	w.awaitRemovals(1)
	w.awaitFile(w.root+"/var/lib/agent/hook-sync/restart-pending", false)
	w.pod("agent", mounting(agent.mounted())) // By its start time it is stale.
	for range 2 {
		agent.refreshTo("2", "-o", "json").wantSaid(`"revisionChanged": false`, `"revision": "2"`)
	}
	w.wantLeft(w.name, "agent")
	if log := w.read(w.root + "/log"); log != "ran\n" {
		t.Errorf("the hook's log is %q", log)
	}
	agent.refreshTo("3")
	w.wantLeft(w.name)
}

func TestARevertRestartsOnlyThePodsThatRanTheBadRelease(t *testing.T) {
	w := newWorld(t)
	w.pod("innocent", startedAgo(time.Hour))
	w.pod("ran-it", startedAgo(10*time.Minute))
	w.pod("older", startedAgo(3*time.Hour))
	w.env = []string{"HOOK_SYNC_RESTART=false"}
	for revision, ago := range []time.Duration{2 * time.Hour, 30 * time.Minute} {
		name := []string{"1", "2"}[revision]
		w.switchTo(name, time.Now().Add(-ago))
		w.write(w.mount(name, "default-hooks", restartHook), w.read("../../default-hooks/"+restartHook))
		w.refresh()
	}
	w.env = nil
	w.switchTo("1", time.Now())
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(map[string]string{"innocent": "skip: current before", "ran-it": "evict planned", "older": "evict planned"})
	w.refresh()
	w.wantLeft(w.name, "innocent")
}

func TestASecondRefreshWaitsForTheFirstOnesReplacement(t *testing.T) {
	w := newWorld(t)
	db := ownedBy("Agent", "db")
	w.pod("db-0", db)
	w.pod("db-1", db)
	w.setMarker()
	w.killAfterRemoval("pods", "restart", "--if-pending")
	w.eventually(func() error { return w.lab.CreatePod(t.Context(), w.newPod("db-0", db, pending)) })
	w.switchTo("2", time.Now())
	w.setMarker()
	w.restart(0, "--dry-run").wantPods(map[string]string{"db-0": "skip", "db-1": "evict waiting: db-0 to be Ready"})
	w.interrupt("waits for db-0 to be Ready", "pods", "restart", "--if-pending")
	w.wantLeft(w.name, "db-0", "db-1")
}

func TestAnUpgradeOfAnOnDeleteWorkloadIsReported(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.workload("DaemonSet", "cni", 1)
	w.awaitReady(1)
	w.changeTemplate(`{"spec":{"containers":[{"name":"main","image":"driver:2"}]}}`)
	said := []string{"the image driver:2 in place of image", "hook-sync/restart"}
	w.run(0, "pods", "restart", "--wait").wantSaid(said...)
	w.run(0, "status").wantSaid(said...)
	w.refresh()
	w.wantEvents("PodUpgraded: driver:2")
}

func TestAHostPathKeepsItsColonsOnTheWayToTheHook(t *testing.T) {
	w := newWorld(t)
	const disk = `/dev/disk/by-path/pci-0000:00:1f.2\x2d:/`
	w.pod("disk", mounting(disk))
	w.upgrade()
	w.run(0, "refresh", "--host-path", "/opt", "--host-path", disk, "-o", "json").wantPods(map[string]string{"disk": "evict done"})
}
