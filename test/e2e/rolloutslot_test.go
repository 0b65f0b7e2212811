package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/hook-sync/hook-sync/test/lab"
)

func rolloutReleasesInALaterPassOfOneProcess(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	agent := f.hostPackage("agent")
	agent.unpack("1")
	agent.refreshTo("1")
	f.breakReplacements()
	f.env = []string{"GOGC=off"} // The garbage collector would close a forgotten lock file.
	daemon := f.command("--package", "agent", "daemon", "--revision", "2", "--every", "200ms", "--host-path", f.data("current")).start()
	replacement := f.awaitPending()
	daemon.awaitSaid(replacement + " is not Ready")
	f.wantHolders(f.world)
	f.start(replacement)
	f.eventually(func() error {
		if _, err := os.Lstat(f.root + "/var/lib/agent/hook-sync/restart-pending"); err == nil {
			return fmt.Errorf("the marker is still set")
		}
		return nil
	})
	f.wantHolders()
	f.check(daemon.Process.Kill())
	daemon.wait()
}

func rolloutReleasesWhenTheRestartIsSwitchedOff(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.write(f.mount("1/default-hooks", restartHook), f.read("../../default-hooks/"+restartHook))
	f.breakReplacements()
	f.restart(75)
	replacement := f.awaitPending()
	f.write(f.data("current/var/lock/no-cni-reload"), "")
	f.refresh()
	f.wantHolders(f.world)
	f.start(replacement)
	f.refresh()
	f.wantHolders()
	f.wantMarker(true)
}

func rolloutChoosesAgainAfterTheWait(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.admin(0, "rollout", "pause")
	waiting := f.command("pods", "restart", "--timeout", "1h").start()
	waiting.awaitSaid("the rollout is paused")
	pod := &f.stale[f.world][0]
	f.do(http.MethodPatch, lab.PodPath(pod), `{"metadata":{"annotations":{"hook-sync/restart":"false"}}}`, nil)
	f.admin(0, "rollout", "resume")
	waiting.wantExit(0).wantSaid("1 pod skipped")
	f.wantLeft(f.name, pod.Name)
	f.wantHolders()
}

func rolloutKeepsItsSlotForAnotherNamespace(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.check(os.Remove(f.marker()))
	f.breakReplacements()
	f.killAfterRemoval("pods", "restart")
	replacement := f.awaitPending()
	f.run(75, "pods", "restart", "-n", "default").wantSaid(replacement)
	f.wantHolders(f.world)
	f.start(replacement)
	f.run(0, "pods", "restart", "-n", "default")
	f.wantHolders()
}

func rolloutLooksAfterItsSlotUnderABadPolicy(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.pod("db")
	f.budget("db", "db")
	f.breakReplacements()
	f.restart(75).wantSaid(`"slot": "held"`)
	f.do(http.MethodPatch, policyPath, `{"data":{"maxNodes":"two"}}`, nil)
	f.restart(75).wantSaid("maxNodes", `"slot": "held"`)
	f.start(f.awaitPending())
	f.restart(75).wantSaid("maxNodes", `"slot": "released"`)
}

func rolloutDryRunSaysThatNothingWouldChange(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.write(f.mount("1/default-hooks", restartHook), f.read("../../default-hooks/"+restartHook))
	f.admin(0, "rollout", "pause")
	f.refresh()
	f.restart(75, "--cordon").wantChanged(false)
	if dry := f.restart(0, "--cordon", "--dry-run").wantChanged(false); dry.lacks(`"cordon"`) == nil {
		dry.fatalf("a node with no slot sets no cordon")
	}
	f.run(0, "refresh", "-o", "json").wantChanged(false).wantSaid(`"restartPending": true`)
	f.run(0, "refresh", "-o", "json", "--dry-run").wantChanged(false).wantSaid(`"restartPending": true`)
}

func rolloutTakesNoSlotForAnotherNodeMeanwhile(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 2)
	other := f.nodes[1]
	f.breakReplacements()
	f.interrupt("is not Ready", "pods", "restart", "--if-pending", "--wait")
	f.check(os.Remove(f.marker()))
	restart := []string{"pods", "restart", "--node", other.name, "--host-path", other.data("current")}
	const cannot = "cannot take a rollout slot without a record of it"
	f.admin(0, append(restart, "--dry-run")...).wantSaid("no pod would be restarted: " + cannot)
	f.admin(2, restart...).wantSaid(cannot)
	other.wantLeft(other.name, f.stale[other][0].Name)
	f.wantHolders(f.world)

	f.start(f.awaitPending())
	f.check(f.finish("--wait"))
	f.wantHolders()
}

// Only the record knows which pods a slot is held for.
func rolloutKeepsItsSlotFromARestartWithoutTheRecord(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.check(os.Remove(f.marker()))
	f.pod("agent", ownedBy("DaemonSet", "agent")) // Nothing replaces it.
	f.interrupt("has no replacement on this node yet", "pods", "restart", "-l", "app=agent")
	f.wantHolders(f.world)

	// The command cannot take the lock, as if it were not root's.
	lock := f.data("common/hook-sync/locks")
	f.check(os.RemoveAll(lock))
	f.write(lock, "")
	f.run(0, "pods", "restart", "-n", "default")
	f.wantHolders(f.world)
	f.run(2, "pods", "restart").wantSaid("cannot take a rollout slot without a record of it")
	f.wantLeft(f.name, f.stale[f.world][0].Name)
}
