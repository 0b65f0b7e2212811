package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) statusCommand() *cobra.Command {
	var check, all bool
	c := &cobra.Command{
		Use:   "status",
		Short: "Show which hooks differ from the shipped ones, and why",
		Long: `Use this to see your edits and conflicts, and what is left to do on this node.

Show what a sync would do, your own hooks, whether a restart is pending, each hook's
last failure, and the last refresh that changed something or failed. It changes nothing.

Exit status: 0 done; 1 with --check, for a conflict, an overwritten edit, an
unfinished refresh or a change still to make, but not for a kept edit; 2 error.`,
		Example: "  hook-sync status\n  hook-sync status --check -o json",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			s, err := a.settings()
			if err != nil {
				return err
			}
			r := statusReport{Header: report.NewHeader(false), app: a, all: all}
			if r.Plan, err = s.PlanSync(c.Context(), a.waiting); err != nil {
				return err
			}
			snapshot, err := s.LiveSnapshot(c.Context())
			if err != nil {
				r.Notes = append(r.Notes, err.Error())
			}
			r.addSnapshot(snapshot)
			r.elsewhere = s.SnapAboutToRestart()
			if err := r.addFailures(s); err != nil {
				r.Notes = append(r.Notes, err.Error())
			}
			r.OtherPackages, r.unused = s.OtherPackages()
			for _, finding := range s.NotAdopted() {
				r.Notes = append(r.Notes, finding.String())
			}
			a.warn(r.Notes)
			return a.printAndCheck(r, check && (r.NeedsAttention() || r.RefreshUnfinished))
		},
	}
	c.Flags().BoolVar(&check, "check", false, "exit 1 if something needs attention")
	c.Flags().BoolVar(&all, "all", false, "also list the hooks that are up to date")
	a.revisionFlag(c.Flags())
	a.hostPathToCheckFlag(c.Flags())
	return c
}

type statusReport struct {
	report.Header
	*sync.Plan
	RestartPending    bool                `json:"restartPending"`
	RestartWaiting    string              `json:"restartWaiting,omitempty"`
	Replacements      []pods.Replacement  `json:"replacements,omitempty"`
	RefreshUnfinished bool                `json:"refreshUnfinished,omitempty"`
	FailedHooks       []events.Failure    `json:"failedHooks,omitempty"`
	RecoveredHooks    []events.Failure    `json:"recoveredHooks,omitempty"`
	OtherPackages     []string            `json:"otherPackages,omitempty"`
	LastRefresh       *status.LastRefresh `json:"lastRefresh,omitempty"`

	app     *app
	all     bool
	restart status.Restart
	// elsewhere is set if a snap is about to restart the pods itself.
	elsewhere error
	// unused is set if only the OtherPackages have hooks on this node.
	unused bool
}

func (r *statusReport) addSnapshot(s status.Snapshot) {
	now := time.Now()
	r.restart, r.RefreshUnfinished, r.LastRefresh = s.Restart, s.RefreshUnfinished, s.LastRefresh
	r.RestartPending, r.RestartWaiting = s.Restart.Pending, cmp.Or(s.Restart.Waiting(now), s.Restart.NoSlot())
	r.Replacements, r.Notes = s.Restart.Replacements(now), slices.Concat(r.Notes, s.Warnings, s.Restart.Upgraded)
	if r.LastRefresh != nil {
		r.app.allWithFlags(r.LastRefresh.Notes)
		r.app.allWithFlags(r.LastRefresh.Failures)
	}
}

func (r *statusReport) addFailures(s *agent.Node) (err error) {
	r.FailedHooks, err = events.Failures(s.Hooks, s.State)
	r.RecoveredHooks, _ = events.Recovered(s.Hooks, s.State) // It reads the same files.
	return cmp.Or(err, events.AddOutput(s.State, r.FailedHooks), events.AddOutput(s.State, r.RecoveredHooks))
}

func (r statusReport) Text(page *report.Page) {
	if r.unused {
		page.Line("hook-sync's own hooks are not in use on this node.")
	} else {
		r.layoutText(page)
	}
	for i, name := range r.OtherPackages {
		if i == 0 {
			page.Gap()
		}
		page.Line("See the hooks of the package %s: %s", name, r.app.command("status", "--package", name))
	}
}

func (r statusReport) layoutText(page *report.Page) {
	withOwn := *r.Plan
	withOwn.Items = slices.Clone(r.Items)
	for _, name := range r.Own {
		withOwn.Items = append(withOwn.Items, sync.Item{Path: name, Action: sync.Keep, Reason: "your own hook"})
	}
	slices.SortFunc(withOwn.Items, func(a, b sync.Item) int { return strings.Compare(a.Path, b.Path) })
	planTable(page, &withOwn, r.all)
	if r.Changes() > 0 && !r.app.preview {
		page.Line("Make the changes: %s", r.app.command("sync"))
	}
	r.app.nextSteps(page, r.Plan)
	switch {
	case r.RefreshUnfinished:
		page.Line("A refresh has not finished: %s", r.app.command("refresh"))
	case r.RestartPending && r.restart.By.IsOther():
		page.Line("A restart is pending: %s.", r.app.withFlags(r.restart.Others()))
	case r.restart.By == status.ByEditedHook || r.restart.By == status.ByOperator:
		page.Line("After a refresh, %s.", r.restart.Others())
	case r.RestartPending && r.elsewhere != nil:
		page.Line("A restart is pending, but %v.", r.elsewhere)
	case r.RestartPending && r.restart.Off != "":
		page.Line("A restart is pending, but switched off: %s.", r.restart.Off)
	case r.RestartWaiting != "":
		page.Line("A restart is pending: %s.", r.RestartWaiting)
	case r.RestartPending:
		page.Line("A restart is pending: %s", r.app.command("pods", "restart", "--if-pending"))
	}
	for _, o := range r.restart.Remaining() {
		if o.Spared || o.Refused() {
			page.Line("Pod %s/%s waits: %s.", o.Namespace, o.Name, o.Reason)
		}
	}
	r.app.failedHooksText(page, r.FailedHooks)
	for _, f := range r.RecoveredHooks {
		page.Line("%s works again. It failed from %s to %s: %s", f.Path, report.Date(f.Since), report.Date(f.Until), f.Reason)
		outputText(page, f)
	}
	replacementLines(page, r.Replacements)
	if r.LastRefresh != nil {
		lastRefreshText(page, r.LastRefresh)
	}
}

func (a *app) failedHooksText(page *report.Page, failures []events.Failure) {
	for _, f := range failures {
		page.Line("%s has been failing since %s: %s", f.Path, report.Date(f.Since), f.Reason)
		outputText(page, f)
		if !a.preview {
			page.Line("Fix the cause, and then run: %s", a.command("run", hookArgument(string(f.Path))))
		}
	}
}

func outputText(page *report.Page, f events.Failure) {
	for _, line := range f.LastLines(10) {
		page.Line("  | %s", strings.ReplaceAll(line, "\t", "  "))
	}
}

func lastRefreshText(page *report.Page, last *status.LastRefresh) {
	page.Gap()
	revision := ""
	if last.Revision != "" {
		revision = ", revision " + last.Revision
	}
	page.Line("Last refresh (%s%s):", report.Date(last.Time), revision)
	changes := slices.DeleteFunc(slices.Clone(last.Hooks), func(item sync.Item) bool { return !item.Action.Changes() && !item.Warning && !item.Restored })
	const most = 10
	for _, item := range changes[:min(len(changes), most)] {
		page.Line("  %s %s: %s", item.Action, item.Path, item.Reason)
	}
	if len(changes) > most {
		page.Line("  and %d more", len(changes)-most)
	} else if len(changes) == 0 {
		page.Line("  no hook changed")
	}
	for _, pod := range last.Pods {
		page.Line("  %s pod %s/%s: %s", pod.Action, pod.Namespace, pod.Name, pod.State)
	}
	for _, run := range last.Runs {
		if run.WaitsForRestart {
			page.Line("  %s left the restart to a later pass", run.Path)
		} else if run.Bad() {
			page.Line("  %s %s: %s", run.Outcome, run.Path, run.Reason)
		}
	}
	for _, line := range slices.Concat(last.Notes, last.Failures) {
		page.Line("  warning: %s", line)
	}
}
