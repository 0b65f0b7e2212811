package mounts

import (
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/hook-sync/hook-sync/internal/files"
)

// deletedSuffix ends the root of a mount whose file or folder has lost its name.
const deletedSuffix = "//deleted"

// object names a file or folder in a way that is the same in every mount namespace.
type object struct {
	major, minor int
	filesystem   string
	// path starts at the top of the filesystem, wherever that is mounted.
	path    string
	deleted bool
}

// objectOf returns what is mounted.
func objectOf(m *mountinfo.Info) object {
	root, deleted := strings.CutSuffix(m.Root, deletedSuffix)
	return object{major: m.Major, minor: m.Minor, filesystem: m.FSType, path: root, deleted: deleted}
}

func (o object) sameDevice(other object) bool {
	return o.major == other.major && o.minor == other.minor
}

// table is the mounts that one process sees.
type table struct {
	mounts []*mountinfo.Info
	root   *mountinfo.Info
	// onTop finds the mount that sits on a place in another mount.
	onTop map[place]*mountinfo.Info
}

type place struct {
	parent     int
	mountPoint string
}

func readTable(process string) (*table, error) {
	mounts, err := readMounts(process)
	return newTable(mounts), err
}

func newTable(mounts []*mountinfo.Info) *table {
	t := &table{mounts: mounts, onTop: map[place]*mountinfo.Info{}}
	listed := map[int]bool{}
	for _, m := range mounts {
		listed[m.ID] = true
		t.onTop[place{m.Parent, m.Mountpoint}] = m
	}
	for _, m := range mounts {
		if m.Mountpoint == "/" && (!listed[m.Parent] || m.Parent == m.ID) {
			t.root = m
		}
	}
	return t
}

// objectAt returns what a path without links leads to. It walks down from the
// root as the kernel does, so a mount that another one covers does not count.
func (t *table) objectAt(name string) (o object, found bool) {
	if t.root == nil {
		return object{}, false
	}
	current, walked := t.root, ""
	for part := range strings.SplitSeq(strings.TrimPrefix(name, "/"), "/") {
		walked += "/" + part
		for part != "" && t.onTop[place{current.ID, walked}] != nil {
			current = t.onTop[place{current.ID, walked}]
		}
	}
	o = objectOf(current)
	o.path = path.Join(o.path, strings.TrimPrefix(name, current.Mountpoint))
	return o, true
}

// pathOf returns a path that leads to an object, or did before it was deleted.
// It is empty if the object's filesystem is no longer mounted, or is covered.
func (t *table) pathOf(o object) string {
	o.deleted = false
	for _, m := range t.mounts {
		if mounted := objectOf(m); !isSubPathMount(m) && mounted.sameDevice(o) && files.Within(o.path, mounted.path) {
			name := path.Join(m.Mountpoint, strings.TrimPrefix(o.path, mounted.path))
			if reached, _ := t.objectAt(name); reached == o {
				return name
			}
		}
	}
	return ""
}

// hasDevice reports whether an object's filesystem is mounted anywhere, covered or not.
func (t *table) hasDevice(o object) bool {
	return slices.ContainsFunc(t.mounts, func(m *mountinfo.Info) bool { return !isSubPathMount(m) && objectOf(m).sameDevice(o) })
}

// isSubPathMount recognises the mount that the kubelet makes on the host for a
// container's subPath. It lasts as long as the container, and so proves nothing.
func isSubPathMount(m *mountinfo.Info) bool {
	return strings.Contains(m.Mountpoint, "/volume-subpaths/")
}
