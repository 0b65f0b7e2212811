package pods

import (
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

func TestSwitchingTheRestartOffStopsTheDaemonButNoPerson(t *testing.T) {
	p := testPod("web-1", holding("/run/agent.sock", mounts.Stale))
	w := world{now: refreshed, pods: setOf(p), selected: []*pod{p}, obstacles: Obstacles{Off: "the hook is disabled"}}
	for scope, want := range map[scope]int{duePods: 0, everyMatch: 1} {
		q := request{Options: Options{Concurrency: 1, Timeout: time.Minute}, scope: scope, restartRule: restartRule{anyStaleMount: true}}
		if d := plan(w, Record{}, q); len(d.actions) != want {
			t.Errorf("scope %d: got %d actions, want %d", scope, len(d.actions), want)
		}
	}
}
