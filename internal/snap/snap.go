// Package snap knows where snapd keeps a snap's revisions and data, both from
// inside the snap and from outside it.
package snap

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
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

// Command returns the name under which snapd offers one of the snap's apps, or ""
// if it offers none. An app that is named like its snap has no suffix.
func (s *Snap) Command(app string) string {
	name := s.Instance
	if app != s.Name() {
		name += "." + app
	}
	if !files.Present(filepath.Join(s.Mount, "../../bin", name)) {
		return ""
	}
	return name
}

// OnHost gives the name that the host, and so a pod, has for one of the snap's paths.
// Inside a parallel instance, snapd mounts the instance's folders at the plain name.
// On the host, that name belongs to the instance without a key.
func (s *Snap) OnHost(path string) string {
	for _, folder := range []string{filepath.Dir(s.Mount), filepath.Dir(s.Data)} {
		if filepath.Base(folder) == s.Name() && files.Within(path, folder) {
			return filepath.Join(filepath.Dir(folder), s.Instance, strings.TrimPrefix(path, folder))
		}
	}
	return path
}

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

// Variables returns what snapd would set for the snap's own hooks.
func (s *Snap) Variables() []string {
	_, key, _ := strings.Cut(s.Instance, "_")
	return []string{
		"SNAP=" + s.Mount, "SNAP_DATA=" + s.Data, "SNAP_COMMON=" + s.Common,
		"SNAP_NAME=" + s.Name(), "SNAP_INSTANCE_NAME=" + s.Instance, "SNAP_INSTANCE_KEY=" + key,
		"SNAP_REVISION=" + s.Revision, "SNAP_VERSION=" + s.version(), "SNAP_ARCH=" + debianArch(),
	}
}

func (s *Snap) version() string {
	meta, _ := files.ReadPath(filepath.Join(s.Mount, "meta/snap.yaml"), 1<<20)
	for line := range strings.Lines(string(meta)) {
		if version, ok := strings.CutPrefix(line, "version:"); ok {
			return strings.Trim(version, " '\"\r\n")
		}
	}
	return ""
}

// Own returns the snap that we run in, or nil. A $SNAP that leaked from
// another snap's terminal has neither default hooks nor our binary.
func Own(getenv func(string) string, executable string) (*Snap, error) {
	mount := getenv("SNAP")
	if mount == "" || !files.Present(filepath.Join(mount, "default-hooks")) && !files.Inside(executable, mount) {
		return nil, nil
	}
	for _, name := range []string{"SNAP_DATA", "SNAP_COMMON"} {
		if getenv(name) == "" {
			return nil, hint.With(fmt.Errorf("$SNAP is set, but $%s is not", name),
				"run hook-sync through snapd, or name the snap with --snap")
		}
	}
	mount = files.Absolute(mount)
	if filepath.Base(mount) == "current" {
		mount = followLink(mount)
	}
	return &Snap{
		Instance: cmp.Or(getenv("SNAP_INSTANCE_NAME"), getenv("SNAP_NAME"), filepath.Base(filepath.Dir(mount))),
		Revision: getenv("SNAP_REVISION"),
		Mount:    mount,
		Data:     files.Absolute(getenv("SNAP_DATA")),
		Common:   files.Absolute(getenv("SNAP_COMMON")),
	}, nil
}

// Named finds a snap's current revision from outside it.
func Named(root, instance string) (*Snap, error) {
	if valid, _ := regexp.MatchString(`^[a-z0-9][a-z0-9-]*(_[a-z0-9]+)?$`, instance); !valid {
		return nil, hint.With(fmt.Errorf("%q is not a snap's name", instance), `"snap list" shows the names`)
	}
	s := Current(root, instance)
	for _, link := range []string{s.Mount, s.Data} {
		if !files.Present(link) {
			return nil, hint.With(fmt.Errorf("cannot find snap %q: %q does not exist", instance, link),
				`check the name with "snap list"; during a refresh, try again in a few seconds`)
		}
	}
	link := s.Mount
	s.Mount, s.Data = followLink(s.Mount), followLink(s.Data)
	if s.Mount != link {
		s.Revision = filepath.Base(s.Mount)
	}
	return s, nil
}

// Current returns the folders of a snap by way of its "current" links, whether
// or not it is installed. The Revision is empty.
func Current(root, instance string) *Snap {
	mount := filepath.Join(root, "snap", instance, "current")
	if other := filepath.Join(root, "var/lib/snapd/snap", instance, "current"); !files.Present(mount) && files.Present(other) {
		mount = other
	}
	data := filepath.Join(root, "var/snap", instance)
	return &Snap{Instance: instance, Mount: mount, Data: filepath.Join(data, "current"), Common: filepath.Join(data, "common"), Outside: true}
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

// debianArch names this machine's architecture as snapd does.
func debianArch() string {
	return cmp.Or(map[string]string{"arm": "armhf", "386": "i386", "ppc64le": "ppc64el"}[runtime.GOARCH], runtime.GOARCH)
}
