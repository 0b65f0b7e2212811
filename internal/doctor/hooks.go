package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

const (
	// maxFindings is how many findings of one kind are listed.
	maxFindings   = 10
	largestScript = 1 << 20
)

func (d *doctor) hooks(ctx context.Context) []report.Finding {
	var compared []report.Finding
	done := make(chan struct{})
	// The comparison may have to wait for a sync.
	go func() { compared = d.compare(ctx); close(done) }()
	installed := d.installed(ctx)
	<-done
	return slices.Concat(compared, installed, d.NotAdopted)
}

const ownHooksUnused = "hook-sync's own hooks are not in use on this node"

// otherPackages takes the place of hooks where those are not in use. A refresh
// would install hooks that nobody has asked for.
func (d *doctor) otherPackages() (findings []report.Finding) {
	for _, name := range d.OnlyPackages {
		findings = append(findings, report.Skip.Because(ownHooksUnused).Then("check the package %s", name).Run(d.Command("doctor", "--package", name)))
	}
	return findings
}

func (d *doctor) compare(ctx context.Context) []report.Finding {
	plan, err := d.Node.Hooks.Plan(ctx)
	switch {
	case errors.Is(err, stored.ErrBusy):
		return []report.Finding{report.Skip.Of(err, "")}
	case errors.Is(err, fs.ErrPermission):
		return []report.Finding{report.Skip.Because("%v", err).Then("run as root")}
	case err != nil:
		return []report.Finding{report.Fail.Of(err, "fix that, and sync again")}
	}
	var conflicts, overwritten, findings []report.Finding
	for _, item := range plan.Items {
		if item.Conflict {
			conflicts = append(conflicts, d.conflict(item))
		}
		if item.Saved != "" {
			overwritten = append(overwritten, report.Warn.Because("another program overwrote your edit of %s, through your link", item.Path).
				Then("copy it back").Run("cp "+report.ShellWord(item.Saved)+" "+report.ShellWord(plan.Installed(item))))
		} else if item.Overwritten != 0 {
			overwritten = append(overwritten, report.Warn.Because("another program overwrote your edit of %s", item.Path).
				Then("bring it back").Run(d.Command("undo", strconv.Itoa(int(item.Overwritten)))))
		}
	}
	if n := plan.Changes(); n > 0 {
		findings = append(findings, report.Warn.Because("%s still to sync", report.Count(n, "hook")).Then("make the changes").Run(d.Command("refresh")))
	}
	for _, note := range plan.Notes {
		findings = append(findings, report.Warn.Because("%s", note).Then("a sync fixes that").Run(d.Command("sync")))
	}
	return slices.Concat(firstFew(conflicts, "hook"), firstFew(overwritten, "hook"), findings,
		[]report.Finding{report.OK.Because("%s in sync", report.Count(len(plan.Items), "shipped hook"))})
}

func (d *doctor) conflict(item sync.Item) report.Finding {
	f := report.Warn.Because("%s is in conflict: %s", item.Path, item.Reason)
	if item.From != "" { // It cannot be resolved before it has its new name.
		return f.Then("it has not been renamed yet, so first run").Run(d.Command("sync"))
	}
	return f.Then(`see the difference with "%s", and the ways to resolve it with "hook-sync status"; to keep your copy, run`, d.Command("diff", item.Path)).
		Run(d.Command("resolve", item.Path, "--keep"))
}

func (d *doctor) hookRuns() []report.Finding {
	failures, err := d.Node.FailedHooks()
	err = errors.Join(err, events.AddOutput(d.Node.State, failures))
	var findings []report.Finding
	for _, f := range failures {
		reason := f.Reason
		if lines := f.LastLines(3); len(lines) > 0 {
			reason += fmt.Sprintf(", after it printed %q", strings.Join(lines, " | "))
		}
		findings = append(findings, report.Fail.Because("%s has been failing since %s: %s", f.Path, report.Date(f.Since), reason).
			Then("fix the cause, and run it again").Run(d.Command("run", string(f.Path))))
	}
	if err != nil {
		findings = append(findings, report.Skip.Because("cannot tell which hooks have failed: %v", err))
	}
	if len(findings) == 0 && d.Node.Cluster.Machine.RunsOwnHooks() {
		return []report.Finding{report.Skip.Because("the snap runs its hooks itself, so only its log shows their results")}
	}
	return append(firstFew(findings, "hook"), report.OK.Because("no hook failed at its last run"))
}
