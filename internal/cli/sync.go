package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) syncCommand() *cobra.Command {
	var dryRun, merge bool
	c := &cobra.Command{
		Use:   "sync",
		Short: "Update the hooks that no one edited, and nothing else",
		Long: `Use this to update the files now, and leave the pods alone.

Install, update, rename and remove hooks to match the package, except those
that you have changed. It runs no hook and restarts no pod.

Exit status: 0 done, also with conflicts; 2 error, and nothing has changed.`,
		Example: "  hook-sync sync --dry-run\n  hook-sync sync --merge",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			return a.changeHooks(c.Context(), dryRun, func(o sync.Options) (*sync.Plan, error) {
				if c.Flags().Changed("merge") {
					o.Merge = merge
				}
				return sync.Run(c.Context(), o)
			})
		},
	}
	c.Flags().BoolVar(&merge, "merge", false, "merge edits that the package's changes do not overlap")
	a.revisionFlag(c.Flags())
	dryRunFlag(c, &dryRun)
	return c
}

// withHooks calls use with the options for this layout's hooks.
func (a *app) withHooks(ctx context.Context, use func(sync.Options) error) error {
	s, err := a.settings()
	if err != nil {
		return err
	}
	o, err := s.OpenShipped(ctx, a.waiting)
	if err != nil {
		return err
	}
	defer o.Shipped.Close()
	return use(o)
}

// changeHooks makes one change, and reports its plan.
func (a *app) changeHooks(ctx context.Context, dryRun bool, change func(sync.Options) (*sync.Plan, error)) error {
	return a.withHooks(ctx, func(o sync.Options) error {
		o.DryRun = o.DryRun || dryRun
		plan, err := change(o)
		if err != nil {
			return err
		}
		a.warn(plan.Notes)
		return a.print(planReport{report.NewHeader(dryRun), plan.Changes() > 0, plan, a})
	})
}

// planReport is the report of sync, resolve and undo.
type planReport struct {
	report.Header
	Changed bool `json:"changed"`
	*sync.Plan
	app *app
}

func (r planReport) Text(page *report.Page) {
	planTable(page, r.Plan, false)
	if r.DryRun {
		page.Line("Dry run: nothing was changed.")
	}
	r.app.nextSteps(page, r.Plan)
}

// planTable lists the hooks that are worth a line, or all, and sums them up.
func planTable(page *report.Page, plan *sync.Plan, all bool) {
	if plan.LastVersion != "" && plan.Version != plan.LastVersion {
		page.Line("%s from %s to %s.", map[sync.Direction]string{"": "Change", sync.Upgrade: "Upgrade", sync.Downgrade: "Downgrade"}[plan.Direction],
			plan.LastVersion, plan.Version)
	}
	itemTable(page, plan.Items, all)
	page.Gap()
	counts := map[sync.Action]int{}
	for _, item := range plan.Items {
		counts[item.Action]++
	}
	var tally []string
	for _, action := range []sync.Action{sync.Install, sync.Update, sync.Merge, sync.Rename, sync.Remove, sync.Keep, sync.Conflict} {
		if counts[action] > 0 {
			tally = append(tally, fmt.Sprintf("%d %s", counts[action], action))
		}
	}
	if counts[sync.None] > 0 || len(tally) == 0 {
		tally = append(tally, fmt.Sprintf("%d up to date", counts[sync.None]))
	}
	page.Line("%s: %s.", report.Count(len(plan.Items), "hook"), strings.Join(tally, ", "))
}

func itemTable(page *report.Page, items []sync.Item, all bool) {
	var rows [][]string
	for _, item := range items {
		reason := item.Reason
		if item.Warning {
			reason = "warning: " + reason
		}
		if all || item.Action != sync.None || item.Warning {
			rows = append(rows, []string{item.Path, string(item.Action), reason})
		}
	}
	page.Table([]string{"HOOK", "ACTION", "REASON"}, rows)
}

// nextSteps names the commands for the first conflict and each overwritten edit.
func (a *app) nextSteps(page *report.Page, plan *sync.Plan) {
	if a.preview {
		a.previewSteps(page, plan.Conflicts())
		return
	}
	if conflicts := plan.Conflicts(); len(conflicts) > 0 {
		a.conflictSteps(page, conflicts[0])
		if len(conflicts) > 1 && a.canAsk() {
			page.Line("Resolve all %d:    %s", len(conflicts), a.command("resolve", "--all"))
		}
	}
	named := map[sync.ID]bool{0: true}
	for _, item := range plan.Items {
		if item.Saved != "" {
			page.Line("Copy the edit back: cp %s %s", report.ShellWord(item.Saved), report.ShellWord(plan.Installed(item)))
			page.Line("Or discard it:      %s", a.resolveCommandFor([]string{item.Path}, "--keep"))
		} else if !named[item.Overwritten] {
			named[item.Overwritten] = true
			page.Line("Bring the edit back: %s", a.command("undo", strconv.Itoa(int(item.Overwritten))))
			if item.UnknownText {
				page.Line("Or keep today's text: %s", a.resolveCommandFor([]string{item.Path}, "--keep"))
			} else {
				page.Line("Or discard the edit: %s", a.resolveCommandFor([]string{item.Path}, "--take-default"))
			}
		}
	}
}

// previewSteps takes the place of nextSteps for a version that is not installed.
func (a *app) previewSteps(page *report.Page, conflicts []string) {
	if len(conflicts) == 0 {
		return
	}
	page.Line("A hook in conflict would keep your edit, and lack the package's change until you decide after the upgrade.")
	if a.packageFile == "" {
		page.Line("See the conflict: %s", a.command("diff", hookArgument(conflicts[0])))
	}
}
