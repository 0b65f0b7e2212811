package events

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/sync"
)

func TestTheRestartHookGetsAsLongAsTheRestartMayTake(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"restart": "hook-sync pods restart --if-pending\n", "other": "# pods restart\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		hook                string
		flag, restart, want time.Duration
	}{
		{"restart", 0, 90 * time.Second, 0},
		{"restart", 0, 5 * time.Minute, 5*time.Minute + restartMargin},
		{"restart", time.Minute, 5 * time.Minute, time.Minute},
		{"other", 0, 5 * time.Minute, 0},
	} {
		p := Pass{Folders: sync.Options{Hooks: dir}, Timeout: c.flag, RestartTimeout: c.restart}
		if got := p.timeoutOf(c.hook); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
