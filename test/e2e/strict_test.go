package e2e_test

import (
	"encoding/json"
	"os"
	"testing"
)

func (c *command) wantChanged(want bool) *command {
	c.w.Helper()
	var report struct{ Changed *bool }
	if err := json.Unmarshal(c.stdout.Bytes(), &report); err != nil || report.Changed == nil || *report.Changed != want {
		c.fatalf("want a report with changed: %t (%v)", want, err)
	}
	return c
}

func (w *world) strict(exit int, args ...string) *command {
	w.Helper()
	return w.run(exit, append([]string{"refresh", "--strict", "-o", "json"}, args...)...)
}

func TestAStrictRefreshWaitsUntilTheReplacementIsReady(t *testing.T) {
	w := newWorld(t)
	w.workload("DaemonSet", "cni", 1)
	stale := w.awaitReady(1)
	w.breakReplacements()
	w.upgrade()
	w.strict(0, "--dry-run").wantChanged(true)
	w.run(0, "refresh", "-o", "json").wantChanged(true) // As a package's own script does.
	w.wantMarker(false)

	w.env = []string{"HOOK_SYNC_TIMEOUT=1s"}
	w.slowdown = 5 // The last look at the replacement lasts until a fixed limit ends it.
	w.strict(75).wantChanged(false).wantSaid("is not Ready")
	w.slowdown = neverGivesUp
	w.env = []string{"HOOK_SYNC_TIMEOUT=1h"}
	waiting := w.command("refresh", "--strict").start()
	waiting.awaitSaid("is not Ready")
	w.start(w.awaitPending())
	waiting.wantExit(0)
	w.strict(0).wantChanged(false)
	w.wantRestartedOnce(0, stale)
}

func TestAStrictRefreshWaitsForABudget(t *testing.T) {
	w := newWorld(t)
	w.pod("db")
	w.apply(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: NAME}
spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
`)
	w.upgrade()
	w.run(0, "refresh")
	w.wantMarker(true)
	w.env = []string{"HOOK_SYNC_TIMEOUT=1h"}
	w.proxy.Reset(nil)
	waiting := w.command("refresh", "--strict", "-o", "json").start()
	waiting.awaitSaid("budget")
	w.do("DELETE", "/apis/policy/v1/namespaces/"+w.name+"/poddisruptionbudgets/db", nil, nil)
	waiting.wantExit(0).wantChanged(true).wantPods(map[string]string{"db": "evict done"})
	w.wantMarker(false)
}

func TestAStrictRefreshSaysAtOnceThatTheServerIsDown(t *testing.T) {
	w := newWorld(t)
	w.upgrade()
	w.check(w.lab.CA.WriteKubeconfig(w.kubeconfig(), closedPort(), w.lab.CA.Node(w.name).AuthInfo()))
	w.env = []string{"HOOK_SYNC_TIMEOUT=1h"}
	w.strict(75).wantChanged(true)
	w.strict(75).wantChanged(false)

	// A conflict counts for more than the pods that remain.
	w.conflict("other.d/10-x")
	w.strict(1)
	w.check(os.Remove(w.data("common/hooks/other.d/10-x")))
	w.strict(75)
}
