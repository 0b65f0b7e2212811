package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// Snap is one revision of the snap whose hooks we look after.
type Snap struct {
	Instance string // the name, with "_key" for a parallel instance
	Revision string
	Mount    string // $SNAP: the numbered folder
	Data     string // $SNAP_DATA: the numbered folder, never "current"
	Common   string // $SNAP_COMMON
	// Outside is set when the snap was named with --snap.
	Outside bool
}

// Name is the snap's name without an instance key.
func (s *Snap) Name() string {
	name, _, _ := strings.Cut(s.Instance, "_")
	return name
}

// CurrentData is the link that snapd points at the current revision's data.
func (s *Snap) CurrentData() string { return filepath.Join(filepath.Dir(s.Data), "current") }

// CurrentMount is the link that snapd points at the current revision's files.
func (s *Snap) CurrentMount() string { return filepath.Join(filepath.Dir(s.Mount), "current") }

// RunsOwnHooks reports whether we look after a stock MicroK8s from outside. It
// sets the marker and runs its hooks itself, and takes none of our locks: doing
// the same beside it would restart pods twice.
func (s *Snap) RunsOwnHooks() bool {
	return s != nil && s.Outside && exists(filepath.Join(s.Mount, "scripts/run-lifecycle-hooks.py"))
}

// Worker reports whether the snap is a MicroK8s worker node. Its own runner
// never runs reconcile.d there, so nothing else acts on the marker.
func (s *Snap) Worker() bool { return exists(filepath.Join(s.Data, "var/lock/clustered.lock")) }

// IsRevision reports whether name is a snap revision's folder, such as 7 or x1.
func IsRevision(name string) bool {
	number := strings.TrimPrefix(name, "x")
	return number != "" && strings.Trim(number, "0123456789") == ""
}

// OtherMounts lists the snap's other mounted revisions.
func (s *Snap) OtherMounts() []string {
	parent := filepath.Dir(s.Mount)
	entries, _ := os.ReadDir(parent)
	var mounts []string
	for _, e := range entries {
		if IsRevision(e.Name()) && e.Name() != filepath.Base(s.Mount) {
			mounts = append(mounts, filepath.Join(parent, e.Name()))
		}
	}
	return mounts
}

// variables returns what snapd would set for the snap's own hooks.
func (s *Snap) variables() []string {
	_, key, _ := strings.Cut(s.Instance, "_")
	return []string{
		"SNAP=" + s.Mount, "SNAP_DATA=" + s.Data, "SNAP_COMMON=" + s.Common,
		"SNAP_NAME=" + s.Name(), "SNAP_INSTANCE_NAME=" + s.Instance, "SNAP_INSTANCE_KEY=" + key,
		"SNAP_REVISION=" + s.Revision, "SNAP_VERSION=" + s.version(), "SNAP_ARCH=" + debianArch(),
	}
}

func (s *Snap) version() string {
	meta, _ := os.ReadFile(filepath.Join(s.Mount, "meta/snap.yaml"))
	for line := range strings.Lines(string(meta)) {
		if version, ok := strings.CutPrefix(line, "version:"); ok {
			return strings.Trim(version, " '\"\r\n")
		}
	}
	return ""
}

// ownSnap returns the snap that we run in, or nil. A $SNAP that leaked from
// another snap's terminal has neither default hooks nor our binary.
func ownSnap(p Process) (*Snap, error) {
	mount := p.Getenv("SNAP")
	if mount == "" || !exists(filepath.Join(mount, "default-hooks")) && !under(p.Executable, mount) {
		return nil, nil
	}
	for _, name := range []string{"SNAP_DATA", "SNAP_COMMON"} {
		if p.Getenv(name) == "" {
			return nil, hint.With(fmt.Errorf("$SNAP is set, but $%s is not", name),
				"run hook-sync through snapd, or name the snap with --snap")
		}
	}
	mount = absolute(mount)
	if filepath.Base(mount) == "current" {
		mount = followLink(mount)
	}
	return &Snap{
		Instance: cmp.Or(p.Getenv("SNAP_INSTANCE_NAME"), p.Getenv("SNAP_NAME"), filepath.Base(filepath.Dir(mount))),
		Revision: p.Getenv("SNAP_REVISION"),
		Mount:    mount,
		Data:     absolute(p.Getenv("SNAP_DATA")),
		Common:   absolute(p.Getenv("SNAP_COMMON")),
	}, nil
}

// namedSnap finds a snap's current revision from outside it.
func namedSnap(root, instance string) (*Snap, error) {
	if valid, _ := regexp.MatchString(`^[a-z0-9][a-z0-9-]*(_[a-z0-9]+)?$`, instance); !valid {
		return nil, hint.With(fmt.Errorf("%q is not a snap's name", instance), `"snap list" shows the names`)
	}
	mount := filepath.Join(root, "snap", instance, "current")
	if other := filepath.Join(root, "var/lib/snapd/snap", instance, "current"); !exists(mount) && exists(other) {
		mount = other
	}
	data := filepath.Join(root, "var/snap", instance, "current")
	for _, link := range []string{mount, data} {
		if !exists(link) {
			return nil, hint.With(fmt.Errorf("cannot find snap %q: %q does not exist", instance, link),
				`check the name with "snap list"; during a refresh, try again in a few seconds`)
		}
	}
	s := &Snap{
		Instance: instance,
		Mount:    followLink(mount),
		Data:     followLink(data),
		Common:   filepath.Join(root, "var/snap", instance, "common"),
		Outside:  true,
	}
	if s.Mount != mount {
		s.Revision = filepath.Base(s.Mount)
	}
	return s, nil
}

// followLink follows one link, and leaves the rest of the path as written.
func followLink(link string) string {
	target, err := os.Readlink(link)
	switch {
	case err != nil:
		return link
	case filepath.IsAbs(target):
		return filepath.Clean(target)
	}
	return filepath.Join(filepath.Dir(link), target)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func under(file, folder string) bool {
	file, fileErr := filepath.EvalSymlinks(file)
	folder, folderErr := filepath.EvalSymlinks(folder)
	return fileErr == nil && folderErr == nil && strings.HasPrefix(file, folder+"/")
}
