package events

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/report"
)

// snapd refuses to refresh a snap while any process of one of its hooks or
// commands is running. It knows them by their cgroup, which is a scope. The
// processes of a service do not count, because snapd stops the service.
var (
	snapScope   = regexp.MustCompile(`(?m)/snap\.[^/]+\.scope$`)
	snapService = regexp.MustCompile(`(?m)/snap\.[^/]+\.service$`)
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

// leftoverRule decides whether the processes that hooks leave behind must end, and
// whether the cgroup alone shows which they are.
func leftoverRule(caller InSnap, cgroup string) (end, ownCgroup bool) {
	if caller == NotInSnap || snapService.MatchString(cgroup) {
		return false, false
	}
	ownCgroup = snapScope.MatchString(cgroup)
	return ownCgroup || caller == SnapRefresh, ownCgroup
}

// watchLeftovers returns the hooks' environment, and a function to call after the
// last hook. That ends what they left behind if it would block the snap's next
// refresh, and returns a warning about it.
func (p Pass) watchLeftovers() (env []string, finish func() []string) {
	end, ownCgroup := false, false
	if p.InSnap != NotInSnap && !p.Nested { // The outermost pass ends them all.
		end, ownCgroup = leftoverRule(p.InSnap, program.Cgroup())
	}
	if !end {
		return p.Env, func() []string { return nil }
	}
	env, variable := p.Env, ""
	if !ownCgroup {
		variable = fmt.Sprintf("HOOK_SYNC_CALLER=%d", os.Getpid())
		env = append(slices.Clone(env), variable)
	}
	return env, func() []string {
		ended := program.EndLeftovers(variable)
		if len(ended) == 0 {
			return nil
		}
		return []string{fmt.Sprintf("a hook of %s.d left %s running; that would block the snap's next refresh, so it was ended; "+
			"start a lasting process with systemd-run", p.Event, report.Some(ended, 3, len(ended)))}
	}
}
