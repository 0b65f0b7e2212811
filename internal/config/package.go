package config

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/status"
)

// restartHook is the hook with which a package does the restart itself.
const restartHook = "reconcile.d/10-pods-restart"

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

// checkPackage accepts the names that dpkg or rpm would.
func (f Flags) checkPackage() error {
	if f.Package == "" {
		return nil
	}
	if f.Snap != "" {
		return hint.With(fmt.Errorf("cannot manage both the package %q and the snap %q", f.Package, f.Snap),
			"give only one of --package and --snap, or of their variables")
	}
	if valid, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9+._-]{0,127}$`, f.Package); !valid {
		return hint.With(fmt.Errorf("%.200q is not a package's name", f.Package), "give --package the name that dpkg or rpm shows, with no path")
	}
	return nil
}

// reportName tells this node's packages apart in the report on the Node. Each
// state folder has its own name.
func (s *Settings) reportName() string {
	if s.Snap != nil && s.State == filepath.Join(s.Snap.Common, "hook-sync") {
		return status.SnapPrefix + s.Snap.Instance
	}
	if s.State == filepath.Join(s.Root, foldersOf("").state) {
		return status.OwnPackage
	}
	// The folders of a package may also have been given one by one.
	if name := filepath.Base(filepath.Dir(s.State)); s.State == filepath.Join(s.Root, foldersOf(name).state) {
		return name
	}
	if s.Package != "" {
		return s.Package
	}
	return fmt.Sprintf("state-%.4x", sha256.Sum256([]byte(s.State)))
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

// SnapShipsNoHooks reports whether the snap that --snap names has no shipped
// hooks, and never had any. A snap that has lost them is a broken package.
func (s *Settings) SnapShipsNoHooks() bool {
	if s.Snap == nil || !s.Snap.Outside || s.given.Defaults != "" {
		return false
	}
	exists := func(name string) bool {
		_, err := os.Lstat(name)
		return !errors.Is(err, fs.ErrNotExist)
	}
	shipsHooks := func(mount string) bool { return exists(filepath.Join(mount, "default-hooks")) }
	if shipsHooks(s.Snap.Mount) || slices.ContainsFunc(s.Snap.OtherMounts(), shipsHooks) {
		return false
	}
	return !s.hasSynced()
}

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
