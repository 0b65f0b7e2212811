package e2e_test

import (
	"os"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/test/lab"
)

// In these tests, the operator steps in while a restart is under way.

func TestAnEditOfTheRestartHookStopsAPassThatIsUnderWay(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	db := ownedBy("Agent", "db")
	w.pod("db-0", db)
	w.pod("db-1", db)
	_, stop := w.lookAfter()
	stop()
	w.addRevision("2", time.Now())
	w.setMarker()
	w.killAfterRemoval("pods", "restart", "--if-pending")
	w.eventually(func() error { return w.lab.CreatePod(t.Context(), w.newPod("db-0", db, pending)) })
	daemon, stop := w.startDaemon("--every", "100ms")
	defer stop()
	w.awaitFileHolds(w.data("common/hook-sync/status.json"), "waits for db-0 to be Ready")

	w.write(w.data("common/hooks", restartHook), "#!/bin/sh\nexit 0\n")
	time.Sleep(1100 * time.Millisecond) // A pass looks at the hook once a second.
	w.start("db-0")
	w.awaitFile(w.optOut("2"), false)
	w.wantLeft(w.name, "db-0", "db-1")
	w.wantMarker(false)
	daemon.awaitSaid("restart these pods yourself: " + w.name + "/db-1\n")
}

func TestHandingBackAfterARestartByHandTakesTheMarkerFirst(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.pod("calico")
	_, stop := w.lookAfter()
	stop()
	w.addRevision("2", time.Now())
	w.setMarker()
	w.run(0, "pods", "restart", "--wait", "-o", "json").wantPods(map[string]string{"calico": "evict done"})
	w.run(0, "hand-back").wantSaid("done by hand", "pods stale")
	w.wantMarker(false)
}

func rolloutReleasesWhenTheRestartBecomesTheOperators(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	cni := f.data("current")
	f.asMicroK8s().refresh()
	f.write(f.data("common/hooks", restartHook), "#!/bin/sh\nexit 0\n")
	f.breakReplacements()
	f.killAfterRemoval("pods", "restart", "--host-path", cni, "--kubeconfig", f.kubeconfig())
	replacement := f.awaitPending()
	f.setMarker() // The edited hook never removes it.
	f.refresh()
	f.wantHolders(f.world)
	f.start(replacement)
	f.refresh()
	f.wantHolders()
}

func rolloutDryRunKnowsThatALaterRoundNeedsANewSlot(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.breakReplacements()
	f.restart(75)
	f.start(f.awaitPending())
	f.beginRound()
	f.restart(0, "--dry-run").wantChanged(true)
	f.admin(0, "rollout", "pause")
	f.restart(0, "--dry-run").wantChanged(false).wantSaid("paused")
	f.restart(75).wantChanged(false)
}

// A refresh writes the sync's state before its record, so a kill between the two leaves this.
func TestAVersionThatOnlyTheSyncHasStoredIsNoNewChange(t *testing.T) {
	w := newWorld(t)
	agent := w.hostPackage("agent")
	agent.unpack("1")
	agent.refreshTo("1")
	agent.unpack("2")
	w.run(0, "--package", "agent", "refresh")
	w.pod("agent", mounting(agent.mounted())) // By its start time it is stale.
	w.run(0, "--package", "agent", "sync", "--revision", "2")
	w.run(0, "--package", "agent", "refresh", "-o", "json").wantSaid(`"revisionChanged": false`, `"revision": "2"`)
	w.wantNoneRemoved()
}

func TestNoOptOutFileGoesIntoARevisionThatSnapdIsRemoving(t *testing.T) {
	w := newWorld(t).asMicroK8s()
	w.addRevision("2", time.Now())
	w.check(os.RemoveAll(w.data("1/var")))
	_, stop := w.lookAfter()
	stop()
	w.awaitFile(w.optOut("2"), true)
	if _, err := os.Lstat(w.data("1/var")); err == nil {
		t.Error("the old revision has got a new folder")
	}
}
