package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// host is the machine's mounts at one moment.
type host struct {
	// table is that of process 1. own is ours, which differs under a hardened
	// systemd unit, or in a container.
	table, own *table
	err        error
	prober     *prober
}

func readHost(p *prober) *host {
	first, firstErr := readTable("1")
	own, ownErr := readTable("self")
	return &host{table: first, own: own, err: cmp.Or(firstErr, ownErr), prober: p}
}

// target is what a hostPath names now.
type target struct {
	object
	// resolved is the hostPath with its links resolved, and links are those links.
	resolved string
	links    []string
	// gone says why the path leads nowhere. info is then nil.
	gone string
	info fs.FileInfo
}

var (
	errNoView = errors.New("hook-sync runs with a view of this path that is not the host's")
	errInProc = errors.New("the path leads into /proc, which differs for each process")
)

// find returns what a restarted container would get. An error says why that
// cannot be known.
func (h *host) find(m Mount) (target, error) {
	switch {
	case h.err != nil:
		return target{}, hint.Mark(errNoView, fmt.Errorf("cannot read the host's mounts: %w", files.Cause(h.err)))
	case m.origin == elsewhere:
		return target{}, errors.New("its subPathExpr cannot be expanded from the pod alone")
	case !path.IsAbs(m.Volume):
		return target{}, errors.New("the path is not absolute")
	}
	if _, answered := h.prober.identify(m.Path()); !answered {
		return target{}, errors.New("the path's filesystem does not answer")
	}
	var t target
	t.resolved, t.links = files.ResolveLinks(m.Path())
	if slices.ContainsFunc(t.steps(), func(name string) bool { return strings.HasPrefix(name, "/proc/") }) {
		return target{}, errInProc
	}
	if !t.looksTheSame(h.table, h.own) {
		return target{}, errNoView
	}
	info, err := os.Stat(t.resolved)
	switch {
	case files.Absent(err):
		t.gone = "the path is gone"
	case errors.Is(err, syscall.ELOOP):
		t.gone = "the path has too many levels of links"
	case err != nil:
		return target{}, hint.Mark(errNoView, fmt.Errorf("cannot look at the path: %w", files.Cause(err)))
	}
	t.info = info
	t.object, _ = h.table.objectAt(t.resolved)
	return t, nil
}

// steps are the places that decide where the hostPath leads.
func (t target) steps() []string { return append(slices.Clone(t.links), t.resolved) }

// looksTheSame reports whether the hostPath leads to the same object for two processes.
func (t target) looksTheSame(a, b *table) bool {
	return !slices.ContainsFunc(t.steps(), func(name string) bool {
		inA, foundA := a.objectAt(name)
		inB, foundB := b.objectAt(name)
		return !foundA || !foundB || inA != inB
	})
}

// probeTimeout is how long a path may take to answer.
const probeTimeout = 2 * time.Second

// prober looks at host paths without waiting for a filesystem that hangs, as one
// on a dead NFS server does. Such a path must not hide the other mounts.
type prober struct {
	// look stands in for identify in tests.
	look func(name string) identity
	// waiting has the probes that have not come back. A path gets only one at a time.
	waiting map[string]chan identity
}

func (p *prober) identify(name string) (id identity, answered bool) {
	if earlier, stuck := p.waiting[name]; stuck && len(earlier) == 0 {
		return identity{}, false
	}
	delete(p.waiting, name)
	look, answer := p.look, make(chan identity, 1)
	if look == nil {
		look = identify
	}
	go func() { answer <- look(name) }()
	select {
	case id := <-answer:
		return id, true
	case <-time.After(probeTimeout):
		if p.waiting == nil {
			p.waiting = map[string]chan identity{}
		}
		p.waiting[name] = answer
		return identity{}, false
	}
}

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
