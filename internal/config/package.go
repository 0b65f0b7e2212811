package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/snap"
)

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
