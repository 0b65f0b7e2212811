package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/test/lab"
)

// snapsHook has the shape of MicroK8s's restart hook. No test runs it.
const snapsHook = "#!/bin/sh\ntest -e \"$SNAP_DATA/var/lock/no-cni-reload\" || kill-host-pods.py\n"

// asMicroK8s turns the world's snap into one that runs its own hooks, on a control plane.
func (w *world) asMicroK8s() *world {
	w.snap = "microk8s"
	w.addRevision("1", time.Now().Add(-2*time.Hour))
	w.write(w.data("common/hooks", restartHook), snapsHook)
	w.check(os.MkdirAll(w.data("1/var/lock"), 0o755))
	return w
}

// addRevision makes a revision current, with a copy of the last one's data, as snapd does.
func (w *world) addRevision(revision string, since time.Time) {
	w.Helper()
	w.write(w.mount(revision, "scripts/run-lifecycle-hooks.py"), "")
	w.write(w.mount(revision, "default-hooks", restartHook), snapsHook)
	w.write(w.mount(revision, "meta/hooks/configure"), "#!/bin/sh\nread -r _\n")
	if _, err := os.Stat(w.data("current")); err == nil {
		w.check(exec.Command("cp", "-a", w.data("current")+"/", w.data(revision)).Run())
	}
	w.switchTo(revision, since)
}

func (w *world) optOut(revision string) string { return w.data(revision, "var/lock/no-cni-reload") }

func (w *world) awaitFile(file string, present bool) {
	w.Helper()
	w.eventually(func() error {
		if _, err := os.Lstat(file); (err == nil) != present {
			return fmt.Errorf("%s is there: %t", file, err == nil)
		}
		return nil
	})
}

// lookAfter starts the daemon, and waits until it has done its first refresh.
func (w *world) lookAfter() (daemon *command, stop func()) {
	w.Helper()
	daemon = w.command("daemon", "--every", "100ms").start()
	daemon.awaitSaid("The snap runs its hooks itself")
	return daemon, func() {
		w.check(daemon.Process.Signal(syscall.SIGTERM))
		daemon.wantExit(0)
	}
}

func rolloutHoldsOnAControlPlane(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.asMicroK8s()
	f.pod("calico")
	f.pod("db")
	f.pod("opted-out", annotated("hook-sync/restart", "false"))
	f.budget("strict", "db")
	f.admin(0, "rollout", "pause")
	f.doctor(0).want("rollout", "warn", "the snap's own hook does the restart")
	daemon, stop := f.lookAfter()
	defer stop()
	f.addRevision("2", time.Now())
	daemon.awaitSaid("the rollout is paused")
	f.wantNoneRemoved()

	f.admin(0, "rollout", "resume")
	f.awaitRemovals(1)
	daemon.awaitSaid("budget strict")
	f.do(http.MethodDelete, f.budgetPath("strict"), nil, nil)
	f.awaitFile(f.marker(), false)
	f.pod("calico") // By its start time it is stale.
	f.setMarker()   // As "snap set" does.
	f.awaitFile(f.marker(), false)
	f.wantLeft(f.name, "calico", "opted-out", f.stale[f.world][0].Name)
	f.awaitRemovals(2)
}

func TestNoRestartFromOutsideRacesMicroK8s(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.pod("calico")
	w.addRevision("2", time.Now())
	w.setMarker()
	const itself = "MicroK8s is about to restart this node's pods itself"
	for _, flag := range []string{"--if-pending", "--stale", "--dry-run", "--disable-eviction"} {
		w.run(75, "pods", "restart", flag).wantSaid(itself)
	}
	for _, command := range []string{"status", "doctor", "refresh"} {
		c := w.command(command).start()
		if c.wait(); c.lacks("pods restart") == nil {
			c.fatalf("it suggests a restart")
		}
	}
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(nil)
	w.run(0, "daemon", "--dry-run", "-o", "json").wantPods(map[string]string{"calico": "evict planned"})
	w.awaitFile(w.optOut("2"), false)
	w.env = []string{"HOOK_SYNC_SNAP=", "HOOK_SYNC_KUBECONFIG=" + w.kubeconfig()}
	w.run(75, "pods", "restart", "--host-path", w.data("current")).wantSaid(itself)
	w.wantNoneRemoved()
	w.check(os.Remove(w.marker()))
	w.run(0, "pods", "restart", "--host-path", w.data("current"))
	w.wantLeft(w.name)
}

func TestTheOptOutFileFollowsTheDaemonAndTheHook(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.addRevision("2", time.Now())
	hook, config := w.data("common/hooks", restartHook), w.data("common/hook-sync.yaml")
	daemon, stop := w.lookAfter()
	w.awaitFile(w.optOut("1"), true)
	w.awaitFile(w.marker(), false)

	w.write(hook, snapsHook+"# narrowed\n")
	w.awaitFile(w.optOut("2"), false)
	daemon.awaitSaid("no rollout limit or disruption budget applies")
	w.run(0, "status").wantSaid("your edited " + restartHook)
	w.check(os.Chmod(hook, 0o644))
	w.awaitFile(w.optOut("2"), true)
	w.write(config, "restart: {enabled: false}")
	w.awaitFile(w.optOut("2"), false)
	w.write(config, "")
	w.awaitFile(w.optOut("2"), true)
	w.write(config, "restart: {enabld: false}")
	daemon.awaitSaid("enabld")
	stop()
	w.awaitFile(w.optOut("2"), true)

	// With the hook disabled, and a pod that is stale, nothing is restarted.
	w.write(config, "")
	w.pod("calico", startedAgo(3*time.Hour))
	w.addRevision("3", time.Now())
	w.run(0, "refresh").wantSaid("disabled or deleted")
	w.doctor(1).want("restart", "fail", "daemon is not running", "hand-back")
	w.env = []string{"HOOK_SYNC_SNAP="}
	w.doctor(1).want("restart", "fail", "daemon is not running")

	// The operator's touch makes the file theirs, and a running hook keeps the others.
	w.check(exec.Command("touch", w.optOut("3")).Run())
	configure := exec.Command(w.mount("3/meta/hooks/configure"))
	input, err := configure.StdinPipe()
	w.check(err)
	w.check(configure.Start())
	other, stopOther := w.startDaemon("--every", "100ms")
	defer stopOther()
	other.awaitSaid("while the configure hook")
	w.awaitFile(w.optOut("2"), true)
	w.check(input.Close())
	_ = configure.Wait() // It fails to read.
	w.awaitFile(w.optOut("1"), false)
	w.awaitFile(w.optOut("2"), false)
	w.awaitFile(w.optOut("3"), true)
	w.wantNoneRemoved()
}

func TestTheOperatorsTouchSwitchesOurRestartOff(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.pod("calico")
	daemon, stop := w.lookAfter()
	defer stop()
	w.check(exec.Command("touch", w.optOut("current")).Run())
	w.addRevision("2", time.Now())
	w.setMarker()
	w.restart(0).wantSaid("switched off", "no-cni-reload exists")
	daemon.awaitSaid("switched off")
	w.wantNoneRemoved()
}

// Until our file is back, the snap's own hook would restart every pod.
func TestOurOptOutFileIsBackBeforeTheNextPass(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	daemon := w.command("daemon", "--every", "1h").start()
	daemon.awaitSaid("The snap runs its hooks itself")
	w.awaitFile(w.data("common/hook-sync/locks/watch"), true)
	for range 2 { // The first time, the daemon may still be starting.
		w.check(exec.Command("touch", w.optOut("1")).Run())
		w.check(os.Remove(w.optOut("1")))
		w.awaitFile(w.optOut("1"), true)
	}
	w.check(daemon.Process.Signal(syscall.SIGTERM))
	daemon.wantExit(0)
}

func TestHandingBackInMidRoundTakesTheMarkerFirst(t *testing.T) {
	for name, free := range map[string]bool{"a pod has been restarted": true, "none has": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).asMicroK8s()
			w.pod("db")
			w.budget("strict", "db")
			if free {
				w.pod("calico")
			}
			daemon, stop := w.lookAfter()
			w.addRevision("2", time.Now())
			daemon.awaitSaid("budget strict")
			w.run(0, "hand-back", "-o", "json").wantChanged(false) // The daemon still runs.
			stop()
			w.restart(75)
			w.run(0, "status").wantSaid("Pod "+w.name+"/db waits", "budget strict")
			w.run(0, "hand-back", "--dry-run", "-o", "json").wantChanged(true)
			w.awaitFile(w.optOut("2"), true)
			if c := w.run(0, "hand-back"); (c.lacks("restart these pods yourself: "+w.name+"/db\n") == nil) != free {
				c.fatalf("it names the wrong pods")
			}
			w.awaitFile(w.optOut("2"), false)
			w.wantMarker(!free)
		})
	}
}

func TestOnAWorkerAnEditedHookLeavesTheRestartToTheOperator(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.write(w.data("1/var/lock/clustered.lock"), "")
	w.pod("calico")
	w.refresh()
	w.write(w.data("common/hooks", restartHook), "#!/bin/sh\nexit 0\n")
	w.addRevision("2", time.Now())
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(nil)
	for _, command := range []string{"refresh", "status"} {
		w.run(0, command).wantSaid("these pods need a restart: "+w.name+"/calico", "pods restart --if-pending")
	}
	w.wantNoneRemoved()
	w.restart(0).wantPods(map[string]string{"calico": "evict done"})
}

func TestAnOverwriteUnderABadConfigDoesNotSwitchTheRestartOn(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	hook, config := w.data("common/hooks", restartHook), w.data("common/hook-sync.yaml")
	w.write(w.data("1/var/lock/clustered.lock"), "")
	w.pod("calico")
	w.check(os.Chmod(hook, 0o660))
	w.refresh()

	w.write(config, "restart: {cordn: true}")
	w.addRevision("2", time.Now())
	w.check(exec.Command("cp", "--preserve=mode", w.mount("2/default-hooks", restartHook), hook).Run())
	w.run(0, "refresh").wantSaid("overwrote your edit")
	w.write(config, "")
	w.restart(0).wantSaid("disabled or deleted")
	w.run(0, "refresh").wantSaid("restored", "disabled or deleted")
	w.wantNoneRemoved()
}

func TestOnAWorkerTheDryRunGoesByTheHookThatTheSyncInstalls(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.write(w.data("1/var/lock/clustered.lock"), "")
	w.check(os.Remove(w.data("common/hooks", restartHook)))
	w.pod("calico")
	w.addRevision("2", time.Now())
	w.setMarker()
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(map[string]string{"calico": "evict planned"})
	w.wantNoneRemoved()
	w.run(0, "refresh", "-o", "json").wantPods(map[string]string{"calico": "evict done"})
}
