package agent

import (
	"path/filepath"

	"github.com/hook-sync/hook-sync/internal/files"
)

// restartHookPath is the hook with which a package does the restart itself.
const restartHookPath = "reconcile.d/10-pods-restart"

// RestartsWithoutHook reports whether refresh and the daemon restart the pods
// themselves. Otherwise that is the job of a reconcile hook, which the operator
// may edit or switch off.
func (s *Node) RestartsWithoutHook() bool {
	if machine := s.Machine(); machine.RunsOwnHooks() {
		return machine.IsWorker() // The snap's own runner leaves worker nodes out.
	}
	if files.Present(filepath.Join(s.Defaults, restartHookPath)) {
		return false
	}
	return s.Package != "" || len(s.ManifestPaths) > 0 || s.SnapShipsNoHooks()
}

// RestartOff says why a pending restart is switched off, or "" if it is on.
func (s *Node) RestartOff() string {
	switch {
	case s.ConfigErr != nil:
		return "the config is not valid"
	case !s.Restart.Enabled:
		return "restart.enabled is false"
	case s.ManifestErr != nil:
		return "the shipped manifest, which lists the host paths, cannot be used: " + s.ManifestErr.Error()
	case s.Package != "" && !files.Present(s.Defaults):
		return "the package's shipped hooks are gone from " + s.Defaults
	case s.OptOut != "" && files.Present(s.OptOut):
		return s.OptOut + " exists"
	}
	if hook := s.Machine().DisabledRestartHook(s.Defaults, s.Hooks); hook != "" {
		return hook + " is disabled or deleted"
	}
	return ""
}
