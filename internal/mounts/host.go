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

var errNoView = errors.New("hook-sync runs with a view of this path that is not the host's")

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
		return target{}, errors.New("the path leads into /proc, which differs for each process")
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
