package pods

import (
	"os"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/stored"
)

func TestTheStoredRoundKeepsItsFormat(t *testing.T) {
	want, err := os.ReadFile("testdata/round.json")
	if err != nil {
		t.Fatal(err)
	}
	round, err := ReadRound("testdata")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := stored.Encode(round); err != nil || string(got) != string(want) {
		t.Errorf("read and written again, it is\n%s\n%v", got, err)
	}
}

func TestARoundOpensWithEveryStalePodAndRemembersTheirSiblings(t *testing.T) {
	round := &Round{Since: refreshed, now: refreshed.Add(time.Hour)}
	pods := []*pod{testPod("a"), testPod("b"), testPod("c", optedOut), testPod("d", optedOut, ownedBy("ReplicaSet", "other"))}
	round.addTargets(pods, Evict, restartRule{round: round}.choose)
	if len(round.Targets) != 2 || !round.target("uid-a").Remains() || !round.target("uid-b").Remains() {
		t.Errorf("the targets are %+v", round.Targets)
	}
	if !slices.Equal(round.Siblings, []types.UID{"uid-c"}) {
		t.Errorf("the siblings are %q", round.Siblings)
	}
}

func TestWhatAPassMakesOfATarget(t *testing.T) {
	p := testPod("a")
	for name, c := range map[string]struct {
		added   Action
		outcome State
		present podSet
		action  Action
		state   State
	}{
		"blocked":                {Evict, Blocked, setOf(p), Evict, Blocked},
		"blocked, and then gone": {Evict, Blocked, setOf(), Evict, Done},
		"evicted":                {Evict, Done, setOf(), Evict, Done},
		"blocked by hand":        {Skip, Blocked, setOf(p), Skip, ""},
		"terminating by hand":    {Skip, Terminating, setOf(p), Evict, Terminating},
		"evicted by hand":        {Skip, Done, setOf(), Evict, Done},
	} {
		round := &Round{}
		round.addTargets([]*pod{p}, c.added, removeAll)
		round.record([]Outcome{{UID: p.uid, Action: Evict, State: c.outcome}, {UID: "no target", Action: Evict, State: Done}})
		round.markGone(c.present)
		if got := round.Targets; len(got) != 1 || got[0].Action != c.action || got[0].State != c.state {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
