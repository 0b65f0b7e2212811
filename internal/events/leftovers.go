package events

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/report"
)

// snapd refuses to refresh a snap while any process of one of its hooks or
// commands is running. It knows them by their cgroup, which is a scope. The
// processes of a service do not count, because snapd stops the service.
var (
	snapScope   = regexp.MustCompile(`/snap\.[^/]+\.scope$`)
	snapService = regexp.MustCompile(`/snap\.[^/]+\.service$`)
)

// InSnap says how a pass that runs inside a snap was started.
type InSnap int

// The values of InSnap.
const (
	NotInSnap InSnap = iota
	// SnapCommand is any command but refresh.
	SnapCommand
	// SnapRefresh is the command that a snap's own hooks call.
	SnapRefresh
)

// blocksRefresh reports whether a process that a hook leaves behind would block the
// snap's next refresh.
func blocksRefresh(caller InSnap, cgroups []procfs.Cgroup) bool {
	isIn := func(unit *regexp.Regexp) bool {
		return slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return unit.MatchString(c.Path) })
	}
	return caller != NotInSnap && !isIn(snapService) && (caller == SnapRefresh || isIn(snapScope))
}

// watchLeftovers returns a function to call after the last hook. That ends what the
// hooks left behind if it would block the snap's next refresh, and returns a warning
// about it. The outermost pass does so for those that its hooks start.
func (p Pass) watchLeftovers() (finish func() []string) {
	if p.Nested || !blocksRefresh(p.InSnap, program.Cgroups()) {
		return func() []string { return nil }
	}
	end := program.Track()
	return func() []string {
		ended := end()
		if len(ended) == 0 {
			return nil
		}
		return []string{fmt.Sprintf("a hook of %s.d left %s running; that would block the snap's next refresh, so it was ended; "+
			"start a lasting process with systemd-run", p.Event, report.Some(ended, 3, len(ended)))}
	}
}
