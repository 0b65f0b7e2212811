package pods

import (
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/stored"
)

func storedRound(t *testing.T) *Round {
	t.Helper()
	round, err := ReadRound("testdata")
	if err != nil {
		t.Fatal(err)
	}
	return round
}

func TestTheStoredRoundKeepsItsFormat(t *testing.T) {
	want, err := os.ReadFile("testdata/round.json")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := stored.Encode(storedRound(t)); err != nil || string(got) != string(want) {
		t.Errorf("read and written again, it is\n%s\n%v", got, err)
	}
}

func TestARoundThatHasBegunTakesInNoReplacement(t *testing.T) {
	round := storedRound(t)
	db := controller{"StatefulSet", "db", "9a1e3b64-2c7f-4d88-a0e9-47f5b8d2c644"}
	web := controller{"ReplicaSet", "web", "web"}
	sameSecond, longBefore := round.Since.Truncate(time.Second), round.Since.Add(-time.Hour)
	for name, c := range map[string]struct {
		pod          pod
		begun, stale bool
	}{
		"a target":                     {pod{uid: round.Targets[1].UID, name: "db-0", controller: db, startedAt: longBefore}, true, true},
		"a target that has restarted":  {pod{uid: round.Targets[1].UID, name: "db-0", controller: db, startedAt: sameSecond.Add(time.Second)}, true, false},
		"a target's controller":        {pod{name: "db-1", controller: db, startedAt: longBefore}, true, false},
		"a target's name":              {pod{name: "db-0", controller: web, startedAt: longBefore}, true, false},
		"unrelated and clearly stale":  {pod{name: "web", controller: web, startedAt: longBefore}, true, true},
		"in doubt, later on":           {pod{name: "web", controller: web, startedAt: sameSecond}, true, false},
		"in doubt, as the round opens": {pod{name: "web", controller: web, startedAt: sameSecond}, false, true},
	} {
		c.pod.namespace, c.pod.phase, round.resumed = "shop", corev1.PodRunning, c.begun
		if got := (restartRule{round: round}).judge(&c.pod); got.remove != c.stale {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
