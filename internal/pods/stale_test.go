package pods

import (
	"strings"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

func TestWhichPodsNeedARestart(t *testing.T) {
	db := ownedBy("StatefulSet", "db")
	sameSecond := refreshed.Truncate(time.Second)
	begun, opening := roundOf(testPod("db-0", db)), &Round{Since: refreshed}
	setBack := roundOf()
	setBack.addTargets([]*pod{testPod("old")}, refreshed.Add(-time.Minute), Evict)
	for name, c := range map[string]struct {
		round *Round
		pod   *pod
		want  need
	}{
		"started before":                      {opening, testPod("a"), needsRestart},
		"started after":                       {opening, testPod("a", startedAt(sameSecond.Add(time.Second))), needsNone},
		"a year ahead":                        {opening, testPod("a", startedAt(refreshed.AddDate(1, 0, 0))), cannotTell},
		"there before the clock was set back": {setBack, testPod("old"), needsRestart},
		"made after the clock was set back":   {setBack, testPod("new"), needsNone},
		"not started":                         {opening, testPod("a", startedAt(time.Time{})), cannotTell},
		"in doubt, as the round opens":        {opening, testPod("a", startedAt(sameSecond)), needsRestart},
		"in doubt, later on":                  {begun, testPod("a", startedAt(sameSecond)), needsNone},
		"a target":                            {begun, testPod("db-0", db, startedAt(sameSecond)), needsRestart},
		"a target that has restarted":         {begun, testPod("db-0", db, startedAt(sameSecond.Add(time.Second))), needsNone},
		"of a target's controller":            {begun, testPod("db-1", db), needsNone},
		"of a target's name":                  {begun, testPod("db-0", func(p *pod) { p.uid = "new" }), needsNone},
		"unrelated and clearly old":           {begun, testPod("a"), needsRestart},
	} {
		wantNeed(t, name, restartRule{round: c.round, now: refreshed.Add(time.Hour)}, c.pod, c.want)
	}
}

func TestEachSignOfAWrongClockGetsAWarning(t *testing.T) {
	for want, c := range map[string]struct{ now, server, started time.Duration }{
		"":                      {time.Hour, time.Hour + time.Second, time.Hour + time.Second},
		"from the API server's": {time.Hour, 2 * time.Hour, 0},
		"became current at":     {-time.Hour, -time.Hour, -2 * time.Hour},
		"pod shop/a started at": {0, 0, time.Hour},
	} {
		got := clockWarnings(world{
			now: refreshed.Add(c.now), serverNow: refreshed.Add(c.server), selected: []*pod{testPod("a", startedAt(refreshed.Add(c.started)))},
		}, refreshed)
		if len(got) != min(1, len(want)) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARevertSparesOnlyThePodsThatNeverRanTheOtherRevision(t *testing.T) {
	good := Period{From: refreshed.Add(-2 * time.Hour), Until: refreshed.Add(-time.Hour)}
	rule := restartRule{round: &Round{Since: refreshed}, earlier: []Period{good}, now: refreshed}
	during, after := good.From.Add(time.Minute), good.Until.Add(time.Minute)
	for name, c := range map[string]struct {
		pod  *pod
		want need
	}{
		"started then":            {testPod("a", startedAt(during)), needsNone},
		"started before":          {testPod("a", startedAt(good.From.Add(-time.Minute))), needsRestart},
		"started after":           {testPod("a", startedAt(after)), needsRestart},
		"started in that second":  {testPod("a", startedAt(good.Until.Truncate(time.Second))), needsRestart},
		"one container restarted": {testPod("a", startedAt(during), func(p *pod) { p.starts = append(p.starts, after) }), needsRestart},
		"a stale mount":           {testPod("a", startedAt(during), holding("/agent/file", mounts.Stale)), needsRestart},
	} {
		wantNeed(t, name, rule, c.pod, c.want)
	}
}
