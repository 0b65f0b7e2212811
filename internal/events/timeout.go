package events

import (
	"bytes"
	"path/filepath"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// restartMargin is what a restart needs beyond its own timeout, to lift its cordon and save its round.
const restartMargin = 30 * time.Second

// AsksForRestart reports whether a hook restarts pods, as far as its text shows.
func AsksForRestart(script []byte) bool {
	for line := range bytes.Lines(script) {
		line = bytes.TrimSpace(line)
		if !bytes.HasPrefix(line, []byte("#")) && (bytes.Contains(line, []byte("pods restart")) || bytes.Contains(line, []byte("kill-host-pods"))) {
			return true
		}
	}
	return false
}

// timeoutOf gives a hook's time limit. Unless the operator has set one, a hook
// that restarts pods gets as long as the restart may take.
func (p Pass) timeoutOf(hook string) time.Duration {
	needed := p.RestartTimeout + restartMargin
	if p.Timeout != 0 || needed <= hooks.DefaultTimeout {
		return p.Timeout
	}
	script, _ := files.ReadPath(filepath.Join(p.Folders.Hooks, hook), 1<<20) // Any other hook has the default.
	if AsksForRestart(script) {
		return needed
	}
	return 0
}
