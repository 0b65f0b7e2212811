package distro

import (
	"cmp"
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// HookProfile describes what a distribution does with its hooks and its pods.
type HookProfile struct {
	// Marker is the file that asks for a restart.
	Marker string
	// OldMarker is the name that earlier releases gave to the marker.
	OldMarker string
	// RestartHooks are the hooks that act on the marker, the latest release's first.
	RestartHooks []string
	// RestartOptOut is a file that switches the restart off by existing.
	RestartOptOut string
	// Runner is the distribution's own program for running hooks.
	Runner string
	// WorkerFile exists on a worker node, where Runner leaves reconcile.d out.
	WorkerFile string
	// RestartScript is the distribution's own program for restarting pods.
	RestartScript string
	// Overwrites is set if it copies its shipped hooks over the installed ones.
	Overwrites bool
	// ConfigureStamp is a folder that its configure hook runs chmod -R over, after any
	// copy. The folder's ctime so shows that the hook has run, and an operator's work
	// on the hooks leaves it alone.
	ConfigureStamp string

	// checksums is a table of every hook that it has shipped, for a
	// distribution that has no manifest. See Shipped.
	checksums string
}

// RunsOwnHooks reports whether hook-sync works from outside a snap that sets the
// marker and runs its hooks itself. Such a snap takes none of our locks, so if
// we did the same beside it, pods would be restarted twice.
func (m Machine) RunsOwnHooks() bool {
	return m.Snap != nil && m.Snap.Outside && files.Present(m.SnapProfile().Hooks.Runner)
}

// IsWorker reports whether the snap's own runner leaves reconcile.d out on this
// node, so that nothing but hook-sync acts on the marker.
func (m Machine) IsWorker() bool { return files.Present(m.SnapProfile().Hooks.WorkerFile) }

// RestartsForSnap reports whether hook-sync does the restart in place of the snap's own
// hook. That hook never runs on a worker, and elsewhere our opt-out file makes it stand down.
func (m Machine) RestartsForSnap() bool {
	return m.RunsOwnHooks() && (m.IsWorker() || IsOurOptOut(m.SnapProfile().Hooks.RestartOptOut))
}

// Marker returns the snap's marker. The old one counts only where we are the ones
// to remove it. Elsewhere a later release may leave it for ever.
func (m Machine) Marker() string {
	own := m.SnapProfile().Hooks
	if files.Present(own.OldMarker) && m.RestartsForSnap() {
		return own.OldMarker
	}
	return own.Marker
}

// MarkerOf returns the marker that one of the RestartHooks acts on.
func (h HookProfile) MarkerOf(hook string) string {
	if hook != h.RestartHooks[0] {
		return cmp.Or(h.OldMarker, h.Marker)
	}
	return h.Marker
}

// OtherSnapsWithHooks returns the profiles of the distributions that are
// installed as snaps and overwrite their hooks, apart from the machine's own snap.
func (m Machine) OtherSnapsWithHooks() (found []Profile) {
	for _, p := range profiles {
		if !p.Hooks.Overwrites || m.Snap != nil && m.Snap.Name() == p.Snap {
			continue
		}
		if _, err := snap.Named(m.Root, p.Snap); err == nil {
			found = append(found, p)
		}
	}
	return found
}

// ShippedHook is one copy of a hook that some release of a distribution had.
type ShippedHook struct {
	Path       string
	Sum        hooks.Sum
	Executable bool
}

// Shipped lists the hooks that the distribution is known to have shipped.
func (h HookProfile) Shipped() []ShippedHook {
	var all []ShippedHook
	for line := range strings.Lines(h.checksums) {
		var sum hooks.Sum
		columns := strings.Fields(line)
		if len(columns) == 3 && sum.UnmarshalText([]byte(columns[1])) == nil {
			all = append(all, ShippedHook{Path: columns[0], Sum: sum, Executable: columns[2] == "yes"})
		}
	}
	return all
}
