package pods

import (
	"errors"
	"io/fs"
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

// closedStore is a state folder as someone who is not root may find it.
type closedStore struct {
	Store
	pending bool
}

func (s closedStore) Read() (Local, error) { return Local{Pending: s.pending}, fs.ErrPermission }
func (closedStore) Status() Status         { return Status{} }

func TestARestartByHandNeedsTheRecordOnlyToJoinARound(t *testing.T) {
	for pending, want := range map[bool]error{false: nil, true: fs.ErrPermission} {
		c := command{local: Node{Store: closedStore{pending: pending}}, result: &Result{}}
		if _, err := c.findRound(); !errors.Is(err, want) {
			t.Errorf("with the marker set (%t): got %v, want %v", pending, err, want)
		}
	}
}
