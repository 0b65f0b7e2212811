package pods

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

func TestWhatDecidesWhetherAPodNeedsARestart(t *testing.T) {
	const byDefault, listed, other = "/snap/k/current/bin", "/agent/bin", "/run/socket"
	late := startedAt(refreshed.Add(time.Minute))
	oldInit := func(path string) change {
		return func(p *pod) {
			p.hostPaths = append(p.hostPaths, testPath(path))
			p.finishedInits = []finishedInit{{refreshed.Add(-time.Hour), []mounts.Mount{{Volume: path}}}}
		}
	}
	type held map[string]mounts.Status
	for name, c := range map[string]struct {
		held    held
		changes []change
		want    need
	}{
		"a stale mount, and a late start":        {held{byDefault: mounts.Stale}, []change{late}, needsRestart},
		"a fresh mount, and an early start":      {held{byDefault: mounts.Fresh}, nil, needsNone},
		"an unknown mount, and an early start":   {held{byDefault: mounts.Unknown}, nil, needsRestart},
		"an unknown mount, and a late start":     {held{byDefault: mounts.Unknown}, []change{late}, needsNone},
		"only another path is stale":             {held{byDefault: mounts.Fresh, other: mounts.Stale}, nil, needsNone},
		"a listed path, and an early start":      {held{listed: mounts.Fresh}, nil, needsRestart},
		"a listed path, and a late start":        {held{listed: mounts.Fresh}, []change{late}, needsNone},
		"a listed path below a default one":      {held{"/snap/k/current/listed": mounts.Fresh}, nil, needsRestart},
		"an old init container on a listed path": {held{listed: mounts.Fresh}, []change{late, oldInit(listed)}, needsRestart},
		"one on a path that is not watched":      {held{listed: mounts.Fresh}, []change{late, oldInit(other)}, needsNone},
		"one on a path that is known fresh":      {held{byDefault: mounts.Fresh}, []change{late, oldInit(byDefault)}, needsNone},
		"one on a path that nothing else holds":  {held{byDefault: mounts.Fresh}, []change{late, oldInit("/snap/k/current/cni")}, needsRestart},
	} {
		p := testPod("a", append([]change{func(p *pod) { p.hostPaths = nil }}, c.changes...)...)
		for path, status := range c.held {
			holding(path, status)(p)
		}
		rule := restartRule{round: &Round{Since: refreshed}, now: refreshed.Add(time.Hour)}
		wantNeed(t, name, rule, p, c.want)
	}
}

func TestAStaleMountDoesNotRestartAReplacement(t *testing.T) {
	rule := restartRule{round: roundOf(testPod("web-a"))}
	wantChoice(t, "the replacement", rule.choose(testPod("web-b", holding("/snap/k/current", mounts.Stale))), "skip: needs no restart: created after the restart began")
}

func TestTheDaemonStopsAtTheThirdTimeInAnHour(t *testing.T) {
	var counts staleCounts
	step := func(minute int, want []types.UID, stalePods ...*pod) {
		t.Helper()
		now := refreshed.Add(time.Duration(minute) * time.Minute)
		counts = counts.withoutOld(stalePods, now).with(stalePods, now)
		if got := counts.admitted(stalePods); !slices.Equal(got, want) {
			t.Fatalf("minute %d: admitted %q, want %q", minute, got, want)
		}
	}
	// Three pods that go stale together count once, however often they are tried.
	step(0, []types.UID{"uid-a", "uid-b", "uid-c"}, testPod("a"), testPod("b"), testPod("c"))
	step(1, []types.UID{"uid-b", "uid-c"}, testPod("b"), testPod("c"))
	step(40, []types.UID{"uid-d"}, testPod("d"))
	step(70, []types.UID{"uid-e"}, testPod("e"))
	step(80, []types.UID{"uid-db"}, testPod("f"), testPod("db", ownedBy("StatefulSet", "db")))
	step(600, nil, testPod("f"))
	if got := counts.stopped(); !slices.Equal(got, []string{"shop/ReplicaSet/web"}) {
		t.Errorf("stopped: %q", got)
	}
	step(601, nil)
	step(602, []types.UID{"uid-g"}, testPod("g"))
}

func TestATargetThatWasChosenForAStaleMountIgnoresItsStartTime(t *testing.T) {
	withMount := func(status mounts.Status) *pod {
		return testPod("a", mounting("/run/socket"), holding("/run/socket", status))
	}
	rule := restartRule{round: &Round{Since: refreshed}, now: refreshed, anyStaleMount: true}
	rule.round.addTargets([]*pod{withMount(mounts.Stale)}, refreshed, Evict, rule.choose)
	for _, rule.anyStaleMount = range []bool{true, false} {
		for _, status := range []mounts.Status{mounts.Stale, mounts.Unknown, mounts.Fresh} {
			if got := rule.choose(withMount(status)); got.remove != (status == mounts.Stale) {
				t.Errorf("the mount is %s, and --stale is %t: got %+v", status, rule.anyStaleMount, got)
			}
		}
	}
}
