package events

import (
	"testing"

	"github.com/prometheus/procfs"
)

func TestOnlyLeftoversThatBlockARefreshAreEnded(t *testing.T) {
	const (
		hook    = "/system.slice/snap.agent.hook.post-refresh.0f9c.scope"
		command = "/user.slice/app.slice/snap.agent.hook-sync-0f9c.scope"
		service = "/system.slice/snap.agent.daemon.service"
		login   = "/user.slice/session-1.scope"
	)
	for _, c := range []struct {
		caller InSnap
		cgroup string
		want   bool
	}{
		{SnapRefresh, hook, true},
		{SnapCommand, hook, true},
		{SnapCommand, command, true},
		{SnapRefresh, service, false},
		{SnapRefresh, login, true},
		{SnapCommand, login, false},
		{NotInSnap, command, false}, // as in the terminal of another snap
	} {
		// Under cgroup v1 a process has several, and only one shows the unit.
		if got := blocksRefresh(c.caller, []procfs.Cgroup{{Path: "/"}, {Path: c.cgroup}}); got != c.want {
			t.Errorf("%d in %q: got %t", c.caller, c.cgroup, got)
		}
	}
}
