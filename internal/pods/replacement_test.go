package pods

import (
	"testing"
	"time"
)

func TestWhatARestartWaitsFor(t *testing.T) {
	daemon := ownedBy("DaemonSet", "cni")
	for name, c := range map[string]struct {
		// The first of the pods before is the one that is restarted.
		before, after []*pod
		later         time.Duration
		want          string
	}{
		"not evicted":      {[]*pod{testPod("a", notReady)}, []*pod{testPod("a", notReady)}, 0, ""},
		"terminating":      {[]*pod{testPod("a")}, []*pod{testPod("a", terminating)}, time.Hour, "pod shop/a is still terminating"},
		"given up":         {[]*pod{testPod("a")}, []*pod{testPod("a", terminating, optedOut)}, 0, ""},
		"replaced already": {[]*pod{testPod("a")}, []*pod{testPod("a", terminating), testPod("b")}, 0, ""},
		"just gone":        {[]*pod{testPod("a")}, nil, time.Second, "ReplicaSet shop/web has no replacement on this node yet"},
		"gone elsewhere":   {[]*pod{testPod("a")}, nil, 4 * time.Second, ""},
		"not Ready":        {[]*pod{testPod("a")}, []*pod{testPod("b", notReady)}, time.Hour, "replacement shop/b is not Ready"},
		"Ready":            {[]*pod{testPod("a")}, []*pod{testPod("b")}, 0, ""},
		"of a DaemonSet":   {[]*pod{testPod("a", daemon)}, nil, time.Hour, "DaemonSet shop/cni has no replacement on this node yet"},
		"bare":             {[]*pod{testPod("a", bare)}, []*pod{testPod("b", bare, notReady)}, 0, ""},
		"another's pod":    {[]*pod{testPod("a")}, []*pod{testPod("b"), testPod("c", daemon, notReady)}, 0, ""},
		"a sibling that was never Ready": {
			[]*pod{testPod("a"), testPod("old", notReady)}, []*pod{testPod("b"), testPod("old", notReady)}, 0, "",
		},
		"a sibling is no replacement": {
			[]*pod{testPod("a"), testPod("old")}, []*pod{testPod("old")}, 0, "ReplicaSet shop/web has no replacement on this node yet",
		},
	} {
		w := withTasks(nil, newPlan(c.before[:1], removeAll, Evict).tasks, setOf(c.before...))[0]
		w.look(c.after, setOf(c.after...), refreshed)
		if got := w.waitsFor(refreshed.Add(c.later)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAReplacementIsStillAwaitedWhenTheNextRoundChoosesIt(t *testing.T) {
	first, second := []*pod{testPod("a")}, []*pod{testPod("b", notReady)}
	workloads := withTasks(nil, newPlan(first, removeAll, Evict).tasks, setOf(first...))
	workloads = withTasks(workloads, newPlan(second, removeAll, Evict).tasks, setOf(second...))
	workloads[0].look(second, setOf(second...), refreshed)
	if got := unready(workloads, refreshed); len(got) != 1 || got[0].Name != "b" {
		t.Errorf("got %+v", got)
	}
}

func TestAMissingReplacementIsReportedOnlyForADaemonSetAndAfterAWhile(t *testing.T) {
	for kind, want := range map[string]int{"DaemonSet": 1, "ReplicaSet": 0} {
		workloads := []*workload{{Kind: kind, State: replacementMissing, Since: refreshed}}
		if len(unready(workloads, refreshed.Add(time.Second))) > 0 || len(unready(workloads, refreshed.Add(time.Minute))) != want {
			t.Errorf("%s: got %+v", kind, unready(workloads, refreshed.Add(time.Minute)))
		}
	}
}

func TestAReplacementIsStartingForTwoMinutes(t *testing.T) {
	now := time.Now()
	unreadyFor := func(name string, d time.Duration) *workload {
		return &workload{Namespace: "shop", State: replacementNotReady, Pod: name, GoneAt: now.Add(-d)}
	}
	done := &workload{GoneAt: now.Add(-time.Hour)}
	if got := starting([]*workload{done, unreadyFor("a", time.Minute)}, now); got != "replacement shop/a is not Ready" {
		t.Errorf("after a minute: %q", got)
	}
	if got := starting([]*workload{unreadyFor("a", time.Minute), unreadyFor("b", 2*time.Minute)}, now); got != "" {
		t.Errorf("one that takes too long is hidden by %q", got)
	}
}
