package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

func TestAContainerThatFailedToStartIsAsOldAsItsAttempt(t *testing.T) {
	w := newWorld(t)
	startError := func(p *corev1.Pod) {
		p.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		p.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "StartError", StartedAt: metav1.Unix(0, 0), FinishedAt: *p.Status.StartTime,
		}
	}
	w.pod("new", startedAgo(0), startError)
	w.pod("old", startError)
	w.setMarker()
	w.restart(0).wantPods(map[string]string{"new": "skip: needs no restart", "old": "evict done"})
}

func TestAStartInTheFutureIsReportedAsAWrongClock(t *testing.T) {
	w := newWorld(t)
	w.pod("ahead", startedAgo(-365*24*time.Hour))
	w.setMarker()
	w.restart(0).wantPods(map[string]string{"ahead": "skip: not known to need a restart"}).wantSaid("warning: pod "+w.name+"/ahead", "clock")
}

func TestAfterTheClockIsSetBackARoundTakesInNoNewPod(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.beginRound()
	w.restart(0).wantSaid("clock")
	w.pod("made-later", startedAgo(0))
	w.setMarker()
	w.restart(0).wantPods(map[string]string{"made-later": "skip: created after the restart began"})
}

// onHost moves the world to the host layout, and returns the state folder.
func (w *world) onHost() string {
	w.env = append(w.env, "HOOK_SYNC_SNAP=", "HOOK_SYNC_KUBECONFIG="+w.kubeconfig())
	w.write(filepath.Join(w.root, "etc/hook-sync/config.yaml"), "restart: {hostPaths: ["+w.data("current")+"]}")
	return filepath.Join(w.root, "var/lib/hook-sync")
}

func TestNoLostStateFileRestartsAPodAgain(t *testing.T) {
	w := newWorld(t)
	state := w.onHost()
	w.pod("agent")
	w.run(0, "refresh", "--revision", "1")
	w.run(0, "refresh", "--revision", "2")
	w.wantLeft(w.name)
	w.pod("agent") // Its start time says that it is stale.

	names, err := filepath.Glob(state + "/*.json*")
	w.check(err)
	if len(names) < 4 {
		t.Fatalf("the state has only %q", names)
	}
	for _, pattern := range append(names, state+"/node.json*", state+"/*.json") {
		for _, lose := range []func(string) error{os.Remove, func(file string) error { return os.Truncate(file, 0) }} {
			t.Log(pattern)
			files, _ := filepath.Glob(pattern)
			for _, file := range files {
				w.check(lose(file))
			}
			w.run(0, "refresh", "--revision", "2", "--dry-run", "-o", "json").wantPods(nil)
			w.run(0, "refresh", "--revision", "2")
			if !strings.HasSuffix(pattern, "*") { // With no record at all, a marker is a new request.
				w.write(state+"/restart-pending", "")
			}
			w.restart(0)
			w.wantLeft(w.name, "agent")
		}
		if strings.HasSuffix(pattern, "*") {
			w.run(0, "refresh", "--revision", "3")
			w.wantLeft(w.name) // A real change still counts.
			w.pod("agent")
			w.run(0, "refresh", "--revision", "2")
			w.pod("agent")
		}
	}
}

func TestWithNoRecordTouchingTheMarkerKeepsAnUnfinishedRound(t *testing.T) {
	w := newWorld(t)
	marker := w.onHost() + "/restart-pending"
	w.pod("agent")
	w.pod("db")
	w.budget("strict", "db")
	w.write(marker, "")
	w.restart(75)
	w.pod("agent", startedAgo(0))
	w.check(os.Chtimes(marker, time.Time{}, time.Now().Add(2*time.Second)))
	w.restart(75)
	w.wantLeft(w.name, "agent", "db")
}

func TestInsideAParallelInstanceOnlyItsOwnPodsRestart(t *testing.T) {
	w := newWorld(t)
	w.env = []string{
		"HOOK_SYNC_SNAP=", "HOOK_SYNC_KUBECONFIG=" + w.kubeconfig(), "SNAP_NAME=k8s", "SNAP_INSTANCE_NAME=k8s_b", "SNAP_REVISION=1",
		"SNAP=" + w.mount("1"), "SNAP_DATA=" + w.data("1"), "SNAP_COMMON=" + w.data("common"),
	}
	w.pod("theirs")
	w.pod("theirs-pinned", mounting(w.data("0/cni")))
	w.pod("ours", mounting(w.data()+"_b/current/cni"))
	w.pod("our-files", mounting(w.mount()+"_b/1/bin"))
	w.pod("ours-pinned", mounting(w.data()+"_b/0/cni"))
	w.setMarker()
	w.restart(0).wantPods(map[string]string{"ours": "evict done", "our-files": "evict done", "ours-pinned": "skip: pinned"})
}

func TestNoPassWaitsForAStuckPodAndTheOptOutEndsTheRound(t *testing.T) {
	w := newWorld(t)
	web := ownedBy("Agent", "web")
	held := w.pod("web-a", web, finalized)
	w.pod("web-b", web)
	w.setMarker()
	for range 2 {
		w.restart(75, "--timeout", "70s").wantPrompt().wantSaid("example.com/hold", "hook-sync/restart=false")
		w.wantLeft(w.name, "web-b")
	}
	w.switchTo("1", time.Now()) // In the next round it is only a sibling.
	w.restart(75, "--timeout", "70s").wantPrompt().wantSaid("waits for web-a to go")

	w.switchTo("1", time.Now().Add(time.Second))
	held2 := w.pod("db", finalized)
	w.restart(75, "--timeout", "70s").wantPrompt()
	for _, p := range []*corev1.Pod{held, held2} {
		w.do(http.MethodPatch, lab.PodPath(p), `{"metadata":{"annotations":{"hook-sync/restart":"false"}}}`, nil)
	}
	w.restart(0).wantPods(map[string]string{"web-a": "skip: annotated", "db": "skip: annotated", "web-b": "evict done"})
	w.wantMarker(false)
}

func TestARestartLeavesTheCordonToOneThatIsStillRunning(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{
		"without a cordon": "", "with a cordon": "--cordon",
		"of another state folder": "--state=ROOT/other", "of another state folder, with a cordon": "--state=ROOT/other --cordon",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			held := w.pod("held", finalized)
			w.pod("quick")
			first := w.command("pods", "restart", "--cordon", "-l", "app=held", "--timeout", "10m").start()
			w.awaitWrites(4)
			second := strings.Fields("pods restart -l app=quick " + strings.ReplaceAll(flags, "ROOT", w.root))
			if dry := w.run(0, append(second, "--dry-run")...); dry.lacks("stays cordoned") != nil {
				dry.fatalf("the dry run does not say that the cordon stays")
			}
			w.run(0, second...).wantSaid("stays cordoned")
			w.wantCordon(true)
			w.do(http.MethodPatch, lab.PodPath(held), `{"metadata":{"finalizers":null}}`, nil)
			first.wantExit(0)
			w.wantCordon(false)
		})
	}
}

func TestDoctorDoesNotTakeAnOperatorsCordonForARestarts(t *testing.T) {
	w := newWorld(t)
	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name+"?fieldManager=hook-sync",
		`{"metadata":{"annotations":{"hook-sync/cordon":"restart"}},"spec":{"unschedulable":true}}`, nil)
	const left = "a restart has left this node cordoned"
	doctor := func() *command { c := w.command("doctor").start(); c.wait(); return c }
	w.eventually(func() error { return doctor().lacks(left) })
	for _, cordoned := range []bool{false, true} {
		w.setCordon(cordoned)
		if c := doctor(); c.lacks(left) == nil {
			c.fatalf("it blames a restart")
		}
	}
}

func TestTheDryRunOfARefreshSaysWhenAHookDecides(t *testing.T) {
	w := newWorld(t)
	w.pod("usual")
	w.pod("agent", mounting("/opt/agent"))
	shipped := w.upgrade()
	usual, installed := map[string]string{"usual": "evict planned"}, w.data("common/hooks", restartHook)
	const decides = "that hook decides"
	wantCertain := func() {
		t.Helper()
		if dry := w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(usual); dry.lacks(decides) == nil {
			dry.fatalf("the hook is a copy of ours")
		}
	}
	wantCertain() // The installed hook is not, but the sync would replace it.
	w.run(0, "sync")
	w.check(os.Rename(installed, installed+"-renamed"))
	wantCertain()
	w.check(os.Remove(installed + "-renamed"))
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(nil).wantSaid("no pod is listed")
	w.write(installed, strings.Replace(shipped, "restart --if-pending", "restart --if-pending --host-path /opt/agent", 1))
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(usual).wantSaid(decides, restartHook)
	w.run(0, "refresh", "-o", "json").wantPods(map[string]string{"agent": "evict done"})
}

func TestTheDryRunOfARestartWarnsThatItCannotKeepTheRecord(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.check(os.Chmod(w.data("common"), 0o555))
	t.Cleanup(func() { w.check(os.Chmod(w.data("common"), 0o755)) })
	withoutRoot := func(exit int, args ...string) *command {
		t.Helper()
		c := w.command(append([]string{"pods", "restart"}, args...)...)
		c.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getuid(), Size: 1}}}
		return c.start().wantExit(exit)
	}
	const wouldFail = "a real run would fail"
	if c := withoutRoot(0, "--dry-run"); c.lacks(wouldFail) == nil {
		c.fatalf("outside a round, a restart by hand needs no record")
	}
	w.setMarker()
	withoutRoot(2).wantSaid("the state folder must be writable")
	withoutRoot(0, "--dry-run").wantSaid(wouldFail)
	withoutRoot(0, "--dry-run", "--if-pending").wantSaid(wouldFail)
}
