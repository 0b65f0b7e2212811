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

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/files"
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
	info     fs.FileInfo
}

// find returns what a restarted container would get. An error says why that
// cannot be known, or why the restart would fail.
func (h *host) find(m Mount) (target, error) {
	switch {
	case h.err != nil:
		return target{}, fmt.Errorf("cannot read the host's mounts: %w", files.Cause(h.err))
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
		return target{}, errors.New("the path leads into /proc, which differs for each process")
	}
	if !t.looksTheSame(h.table, h.own) {
		return target{}, errors.New("hook-sync runs with a view of this path that is not the host's")
	}
	info, err := os.Stat(t.resolved)
	if errors.Is(err, fs.ErrNotExist) {
		return target{}, errors.New("the path is gone, so a restart would not help")
	} else if err != nil {
		return target{}, fmt.Errorf("cannot look at the path: %w", files.Cause(err))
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

// requiredModes are the kinds of file that the kubelet insists on for each type of volume.
var requiredModes = map[corev1.HostPathType]fs.FileMode{
	corev1.HostPathDirectory:         fs.ModeDir,
	corev1.HostPathDirectoryOrCreate: fs.ModeDir,
	corev1.HostPathFile:              0,
	corev1.HostPathFileOrCreate:      0,
	corev1.HostPathSocket:            fs.ModeSocket,
	corev1.HostPathBlockDev:          fs.ModeDevice,
	corev1.HostPathCharDev:           fs.ModeDevice | fs.ModeCharDevice,
}

// restartWouldFail says why a new container could not mount the path, if so.
// A restart would then turn a pod that runs into one that cannot start.
func restartWouldFail(m Mount, t target) error {
	if t.deleted { // The kernel refuses to mount it again.
		return errors.New("the host itself has a deleted file mounted there, so a restart would not help")
	}
	volume := files.Resolve(m.Volume)
	if !files.Within(t.resolved, volume) {
		return errors.New("the subPath leads out of its volume, so a restart would not help")
	}
	required, checked := requiredModes[m.volumeType]
	if info, err := os.Stat(volume); checked && (err != nil || info.Mode().Type() != required) {
		return fmt.Errorf("the path is no longer of type %s, so a restart would not help", m.volumeType)
	}
	return nil
}
