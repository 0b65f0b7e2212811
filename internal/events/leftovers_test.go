package events

import "testing"

func TestOnlyLeftoversThatBlockARefreshAreEnded(t *testing.T) {
	const (
		hook    = "0::/system.slice/snap.agent.hook.post-refresh.0f9c.scope\n"
		command = "1:name=systemd:/user.slice/app.slice/snap.agent.hook-sync-0f9c.scope\n0::/\n"
		service = "0::/system.slice/snap.agent.daemon.service\n"
		login   = "0::/user.slice/session-1.scope\n"
	)
	for _, c := range []struct {
		caller         InSnap
		cgroup         string
		end, ownCgroup bool
	}{
		{SnapRefresh, hook, true, true},
		{SnapCommand, hook, true, true},
		{SnapCommand, command, true, true},
		{SnapRefresh, service, false, false},
		{SnapRefresh, login, true, false},
		{SnapCommand, login, false, false},
		{NotInSnap, command, false, false}, // as in the terminal of another snap
	} {
		if end, ownCgroup := leftoverRule(c.caller, c.cgroup); end != c.end || ownCgroup != c.ownCgroup {
			t.Errorf("%d in %q: got %t, %t", c.caller, c.cgroup, end, ownCgroup)
		}
	}
}
