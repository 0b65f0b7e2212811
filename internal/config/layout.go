package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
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

// The names that ReportName gives to hook-sync's own layout, and puts before a snap's.
const (
	OwnPackage = "hook-sync"
	SnapPrefix = "snap."
)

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

// ReportName tells this node's packages apart in the report on the Node. Each
// state folder has its own name.
func (s *Settings) ReportName() string {
	if s.IsDaemonSet() {
		return "daemonset"
	}
	if s.Snap != nil && s.State == filepath.Join(s.Snap.Common, "hook-sync") {
		return SnapPrefix + s.Snap.Instance
	}
	if s.State == filepath.Join(s.Root, foldersOf("").state) {
		return OwnPackage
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

// ReportingSnap is the ReportName of the snap that we run in, if its settings and
// no flag have chosen the layout. Otherwise it is empty.
func (s *Settings) ReportingSnap() string {
	own, _ := snap.Own(s.Process.Getenv, s.Process.Executable)
	if own == nil || s.flags.Snap != "" || s.Given.Package != "" || s.Given.State != "" {
		return ""
	}
	return SnapPrefix + own.Instance
}

// HostPackage is a deb or an rpm, and its usual folders.
type HostPackage struct{ Name, Defaults, Hooks, State string }

// HostPackages lists the packages that have a state folder below root, in order
// of their names. That includes hook-sync itself, and those that have been removed.
func HostPackages(root string) (packages []HostPackage) {
	entries, _ := os.ReadDir(filepath.Join(root, "var/lib")) // A folder that cannot be read shows no package.
	for _, entry := range entries {
		folders := foldersOf(entry.Name())
		if entry.Name() == OwnPackage {
			folders = foldersOf("")
		}
		if state := filepath.Join(root, folders.state); files.Present(state) {
			packages = append(packages, HostPackage{entry.Name(), filepath.Join(root, folders.defaults), filepath.Join(root, folders.hooks), state})
		}
	}
	return packages
}

// OtherPackages names the node's packages, for an operator who has chosen none. only
// reports that there are some, and that hook-sync's own hooks have never been installed.
func (s *Settings) OtherPackages() (names []string, only bool) {
	if s.Given.Package+s.Given.Snap+s.Given.Hooks+s.Given.State != "" || s.Event != "" {
		return nil, false
	}
	for _, p := range HostPackages(s.Root) {
		if p.Name != OwnPackage && files.Present(p.Defaults) {
			names = append(names, p.Name)
		}
	}
	return names, len(names) > 0 && !files.Present(s.Hooks) && !files.Present(s.State)
}

// Layouts returns the flags that choose each package and snap with a state folder below root.
func Layouts(root string) (layouts []Flags) {
	for _, p := range HostPackages(root) {
		layouts = append(layouts, Flags{Root: root, Package: p.Name})
	}
	snaps, _ := os.ReadDir(filepath.Join(root, "var/snap")) // A folder that cannot be read shows no snap.
	for _, entry := range snaps {
		if files.Present(filepath.Join(root, "var/snap", entry.Name(), "common/hook-sync")) {
			layouts = append(layouts, Flags{Root: root, Snap: entry.Name()})
		}
	}
	return layouts
}

// OwnHostPaths are the paths that the layout has by itself, with none that are listed.
func (s *Settings) OwnHostPaths() []string { return s.hostPaths(nil) }

func (s *Settings) hostPaths(listed []string) []string {
	switch {
	case s.Given.HostPaths != nil:
		return s.Given.HostPaths
	case s.Snap != nil && s.Given.From != "": // The numbered folders of the new revision do not exist yet.
		return append([]string{s.Snap.OnHost(s.Snap.CurrentData()), s.Snap.OnHost(s.Snap.CurrentMount())}, listed...)
	case s.Snap != nil:
		onHost := s.Snap.OnHost
		return append([]string{onHost(s.Snap.CurrentData()), onHost(s.Snap.Data), onHost(s.Snap.CurrentMount()), onHost(s.Snap.Mount)}, listed...)
	}
	return append([]string{s.Hooks}, listed...)
}

// manifestHostPaths returns the hostPaths of the shipped manifest.
func manifestHostPaths(defaults string) ([]string, error) {
	data, err := files.ReadPath(filepath.Join(defaults, hookfile.ManifestName), hookfile.MaxSize)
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
