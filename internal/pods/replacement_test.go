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
		w := Workload{Owner: c.before[0].owner()}.with(c.before[0], c.before, setOf(c.before...))
		var a Awaited
		if present := setOf(c.after...); w.begun(present) {
			a = w.update(a, present.byOwner()[w.Owner], present, refreshed)
		}
		if got := a.waitsFor(refreshed.Add(c.later)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAReplacementIsStillAwaitedWhenTheNextRoundChoosesIt(t *testing.T) {
	first, second := []*pod{testPod("a")}, []*pod{testPod("b", notReady)}
	w := Workload{Owner: first[0].owner()}.with(first[0], first, setOf(first...)).with(second[0], second, setOf(second...))
	status := Status{Awaited: []Awaited{w.update(Awaited{}, second, setOf(second...), refreshed)}}
	if got := status.Replacements(refreshed); len(got) != 1 || got[0].Name != "b" {
		t.Errorf("got %+v", got)
	}
}

func TestAReplacementIsAwaitedAfterTheWorkloadHasGrown(t *testing.T) {
	first, grown := []*pod{testPod("a")}, []*pod{testPod("b"), testPod("c")}
	w := Workload{Owner: first[0].owner()}.with(first[0], first, setOf(first...)).with(grown[0], grown, setOf(grown...))
	if a := w.update(Awaited{}, grown[1:], setOf(grown[1]), refreshed); a.State != replacementMissing {
		t.Errorf("c could go before b is replaced: %+v", a)
	}
}

func TestAMissingReplacementIsReportedOnlyForADaemonSetAndAfterAWhile(t *testing.T) {
	for kind, want := range map[string]int{"DaemonSet": 1, "ReplicaSet": 0} {
		s := Status{Awaited: []Awaited{{Owner: Owner{Kind: kind}, State: replacementMissing, Since: refreshed}}}
		if len(s.Replacements(refreshed.Add(time.Second))) > 0 || len(s.Replacements(refreshed.Add(time.Minute))) != want {
			t.Errorf("%s: got %+v", kind, s.Replacements(refreshed.Add(time.Minute)))
		}
	}
}

func TestAReplacementIsStartingForTwoMinutes(t *testing.T) {
	s := Status{SlotHeldFor: "why", Awaited: []Awaited{{GoneAt: refreshed.Add(-time.Hour)}, {State: replacementNotReady, Since: refreshed}}}
	if s.Settling(refreshed.Add(time.Minute)) != "why" || s.Settling(refreshed.Add(2*time.Minute)) != "" {
		t.Errorf("after two minutes it is still normal, or after one it is not")
	}
}
