package config

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// HostDefaults is where a host package ships its hooks, below the root.
const HostDefaults = "/usr/share/hook-sync/default-hooks"

// daemonSetState is the one folder that the Helm chart mounts for writing.
const daemonSetState = "/var/lib/hook-sync-daemonset"

// findPaths chooses the snap or the host layout, and fills in its paths.
func (s *Settings) findPaths() (err error) {
	switch {
	case s.Given.Snap != "":
		s.Snap, err = snap.Named(s.Root, s.Given.Snap)
	case s.Given.Package == "":
		s.Snap, err = snap.Own(s.Process.Getenv, s.Process.Executable)
	}
	if err != nil {
		return err
	}
	if snap := s.Snap; snap != nil {
		s.Defaults = cmp.Or(s.Given.Defaults, filepath.Join(snap.Mount, "default-hooks"))
		s.Hooks = cmp.Or(s.Given.Hooks, filepath.Join(snap.Common, "hooks"))
		s.State = cmp.Or(s.Given.State, filepath.Join(snap.Common, "hook-sync"))
		s.ConfigFile = cmp.Or(s.Given.Config, filepath.Join(snap.Common, "hook-sync.yaml"))
		s.Revision = cmp.Or(s.Given.Revision, snap.Revision)
		s.Marker, s.OptOut = s.Machine().Marker(), s.Machine().SnapProfile().Hooks.RestartOptOut
		return nil
	}
	if s.Given.Package != "hook-sync" {
		s.Package = s.Given.Package
	}
	folders := foldersOf(s.Package)
	if s.IsDaemonSet() {
		folders.state = daemonSetState
	}
	s.Defaults = cmp.Or(s.Given.Defaults, filepath.Join(s.Root, folders.defaults))
	s.MayEmbed = s.Given.Defaults == "" && s.Package == ""
	s.Hooks = cmp.Or(s.Given.Hooks, filepath.Join(s.Root, folders.hooks))
	s.State = cmp.Or(s.Given.State, filepath.Join(s.Root, folders.state))
	s.ConfigFile = cmp.Or(s.Given.Config, filepath.Join(s.Root, folders.config))
	s.Revision = s.Given.Revision
	s.Marker = filepath.Join(s.State, "restart-pending")
	return nil
}

// checkPaths refuses folders that would have us write into the package, or
// put our own files where a runner executes them.
func (s *Settings) checkPaths() error {
	switch {
	case files.Inside(s.Hooks, s.Defaults) || files.Inside(s.Defaults, s.Hooks):
		return hint.With(fmt.Errorf("the shipped hooks %q and the installed hooks %q overlap", s.Defaults, s.Hooks),
			"give --defaults and --hooks separate folders")
	case files.Inside(s.State, s.Hooks) || files.Inside(s.State, s.Defaults):
		return hint.With(fmt.Errorf("the state folder %q is inside a hooks folder", s.State), "give --state a folder of its own")
	case s.Given.Defaults != "":
		return checkDefaults(s.Defaults)
	}
	return nil
}

// checkDefaults refuses a whole package in place of its hooks. A sync would remove
// every hook, and install the package's other files as hooks.
func checkDefaults(dir string) error {
	const preview = "to preview an upgrade, give the package's file to refresh --dry-run --from"
	if info, err := os.Stat(dir); err == nil && info.Mode().IsRegular() {
		return hint.With(fmt.Errorf("--defaults takes a folder, and %q is a file", dir), preview)
	}
	for _, pattern := range []string{"default-hooks", "usr/share/*/default-hooks", "usr/share/doc", "meta/snap.yaml", "DEBIAN/control"} {
		if found, _ := fs.Glob(os.DirFS(dir), pattern); len(found) > 0 {
			return hint.With(fmt.Errorf("%q is a whole package, and not its hooks: it holds %q", dir, found[0]),
				"give --defaults the package's default-hooks folder; or, %s", preview)
		}
	}
	return nil
}

// hostFolders are the default paths of a host layout, below the root.
type hostFolders struct{ defaults, hooks, state, config string }

// foldersOf returns the layout of a host package. "" means hook-sync's own.
func foldersOf(name string) hostFolders {
	if name == "" {
		return hostFolders{HostDefaults, "/etc/hook-sync/hooks", "/var/lib/hook-sync", "/etc/hook-sync/config.yaml"}
	}
	return hostFolders{
		"/usr/share/" + name + "/default-hooks", "/etc/" + name + "/hooks", "/var/lib/" + name + "/hook-sync", "/etc/" + name + "/hook-sync.yaml",
	}
}
