package config

import (
	"bytes"
	"path/filepath"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// restartHook is the hook with which a package does the restart itself.
const restartHook = "reconcile.d/10-pods-restart"

// RestartsWithoutHook reports whether refresh and the daemon restart the pods
// themselves. Otherwise that is the job of a reconcile hook, which the operator
// may edit or switch off.
func (s *Settings) RestartsWithoutHook() bool {
	if machine := s.Machine(); machine.RunsOwnHooks() {
		return machine.IsWorker() // The snap's own runner leaves worker nodes out.
	}
	if files.Present(filepath.Join(s.Defaults, restartHook)) {
		return false
	}
	return s.Package != "" || len(s.manifestPaths) > 0 || s.SnapShipsNoHooks()
}

// RestartOff says why a pending restart is switched off, or "" if it is on.
func (s *Settings) RestartOff() string {
	switch {
	case s.ConfigErr != nil:
		return "the config is not valid"
	case !s.Restart.Enabled:
		return "restart.enabled is false"
	case s.manifestErr != nil:
		return "the shipped manifest, which lists the host paths, cannot be used: " + s.manifestErr.Error()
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

func (s *Settings) hostPaths(listed []string) []string {
	switch {
	case s.given.HostPaths != nil:
		return s.given.HostPaths
	case s.Snap != nil:
		onHost := s.Snap.OnHost
		return append([]string{onHost(s.Snap.CurrentData()), onHost(s.Snap.Data), onHost(s.Snap.CurrentMount()), onHost(s.Snap.Mount)}, listed...)
	}
	return append([]string{s.Hooks}, listed...)
}

// manifestHostPaths returns the hostPaths of the shipped manifest.
func manifestHostPaths(defaults string) ([]string, error) {
	data, err := files.ReadPath(filepath.Join(defaults, hooks.ManifestName), hooks.MaxSize)
	if files.Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, files.Cause(err)
	}
	// Every command comes here, so a manifest without the key is not parsed. In
	// UTF-16, which has zero bytes, the key cannot be found in this way.
	if !bytes.Contains(data, []byte("hostPaths")) && !slices.Contains(data, 0) {
		return nil, nil
	}
	manifest, err := hooks.ParseManifest(data)
	return manifest.HostPaths, err
}
