package pods

import (
	"strings"
	"testing"
	"time"
)

func TestStaleness(t *testing.T) {
	db := ownedBy("StatefulSet", "db")
	sameSecond := refreshed.Truncate(time.Second)
	begun, opening := roundOf(testPod("db-0", db)), &Round{Since: refreshed, now: refreshed.Add(time.Hour)}
	setBack := roundOf()
	setBack.now = refreshed.Add(-time.Minute)
	setBack.noteExisting([]*pod{testPod("old")})
	setBack.now = refreshed.Add(time.Hour)
	for name, c := range map[string]struct {
		round *Round
		pod   *pod
		want  freshness
	}{
		"started before":                      {opening, testPod("a"), stale},
		"started after":                       {opening, testPod("a", startedAt(sameSecond.Add(time.Second))), fresh},
		"a year ahead":                        {opening, testPod("a", startedAt(refreshed.AddDate(1, 0, 0))), unknown},
		"there before the clock was set back": {setBack, testPod("old"), stale},
		"made after the clock was set back":   {setBack, testPod("new"), fresh},
		"not started":                         {opening, testPod("a", startedAt(time.Time{})), unknown},
		"in doubt, as the round opens":        {opening, testPod("a", startedAt(sameSecond)), stale},
		"in doubt, later on":                  {begun, testPod("a", startedAt(sameSecond)), fresh},
		"a target":                            {begun, testPod("db-0", db, startedAt(sameSecond)), stale},
		"a target that has restarted":         {begun, testPod("db-0", db, startedAt(sameSecond.Add(time.Second))), fresh},
		"of a target's controller":            {begun, testPod("db-1", db), fresh},
		"of a target's name":                  {begun, testPod("db-0", func(p *pod) { p.uid = "new" }), fresh},
		"unrelated and clearly stale":         {begun, testPod("a"), stale},
	} {
		if got, why := (restartRule{round: c.round}).staleness(c.pod); got != c.want || why == "" {
			t.Errorf("%s: got %s (%s), want %s", name, got, why, c.want)
		}
	}
}

func TestEachSignOfAWrongClockGetsAWarning(t *testing.T) {
	for want, c := range map[string]struct{ now, server, started time.Duration }{
		"":                      {time.Hour, time.Hour + time.Second, time.Hour + time.Second},
		"from the API server's": {time.Hour, 2 * time.Hour, 0},
		"became current at":     {-time.Hour, -time.Hour, -2 * time.Hour},
		"pod shop/a started at": {0, 0, time.Hour},
	} {
		round := &Round{Since: refreshed, now: refreshed.Add(c.now)}
		got := clockWarnings(round, []*pod{testPod("a", startedAt(refreshed.Add(c.started)))}, refreshed.Add(c.server))
		if len(got) != min(1, len(want)) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
