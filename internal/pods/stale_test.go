package pods

import (
	"testing"
	"time"
)

func TestStaleness(t *testing.T) {
	db := ownedBy("StatefulSet", "db")
	sameSecond := refreshed.Truncate(time.Second)
	begun, opening := roundOf(testPod("db-0", db)), &Round{Since: refreshed}
	for name, c := range map[string]struct {
		round *Round
		pod   *pod
		want  freshness
	}{
		"started before":               {opening, testPod("a"), stale},
		"started after":                {opening, testPod("a", startedAt(sameSecond.Add(time.Second))), fresh},
		"not started":                  {opening, testPod("a", startedAt(time.Time{})), unknown},
		"in doubt, as the round opens": {opening, testPod("a", startedAt(sameSecond)), stale},
		"in doubt, later on":           {begun, testPod("a", startedAt(sameSecond)), fresh},
		"a target":                     {begun, testPod("db-0", db, startedAt(sameSecond)), stale},
		"a target that has restarted":  {begun, testPod("db-0", db, startedAt(sameSecond.Add(time.Second))), fresh},
		"of a target's controller":     {begun, testPod("db-1", db), fresh},
		"of a target's name":           {begun, testPod("db-0", func(p *pod) { p.uid = "new" }), fresh},
		"unrelated and clearly stale":  {begun, testPod("a"), stale},
	} {
		if got, why := (restartRule{round: c.round}).staleness(c.pod); got != c.want || why == "" {
			t.Errorf("%s: got %s (%s), want %s", name, got, why, c.want)
		}
	}
}
