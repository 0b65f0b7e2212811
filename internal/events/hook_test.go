package events

import (
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
)

func TestAHookGetsAsLongAsAPendingRestartMayTake(t *testing.T) {
	set := t.TempDir()
	for _, c := range []struct {
		marker              string
		flag, restart, want time.Duration
	}{
		{set, 0, time.Second, hooks.DefaultTimeout},
		{set, 0, 5 * time.Minute, 5*time.Minute + restartMargin},
		{set, time.Minute, 5 * time.Minute, time.Minute},
		{set + "/absent", 0, 5 * time.Minute, 0},
	} {
		p := Pass{Marker: c.marker, Timeout: c.flag, RestartTimeout: c.restart}
		if got := p.hookTimeout(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
