package distro

import (
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// HookHabits describes what a distribution does with its hooks and its pods.
type HookHabits struct {
	// Marker is the file that asks for a restart.
	Marker string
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

// ShippedHook is one copy of a hook that some release of a distribution had.
type ShippedHook struct {
	Path       string
	Sum        hooks.Sum
	Executable bool
}

// Shipped lists the hooks that the distribution is known to have shipped.
func (h HookHabits) Shipped() []ShippedHook {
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
