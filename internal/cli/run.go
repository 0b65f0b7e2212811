package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) runCommand() *cobra.Command {
	var dryRun, verbose bool
	var timeout time.Duration
	c := &cobra.Command{
		Use:   "run EVENT|EVENT.d/NAME [-- ARG...]",
		Short: "Run the hooks of an event, or one of them",
		Long: `Use this to try a hook after you have changed it, or from a package's script.

Run the executable files of EVENT.d in the order of their names, each with the
ARGs. A hook that fails does not stop the later ones. Dotfiles, leftovers of
editors and package managers, names such as NAME.disabled, and files that anyone
may write or replace are skipped. With EVENT.d/NAME, run only that hook.
Where sync.restoreEdits is on, an overwritten edit is put back first.

Exit status: 0 done, also if there is no such event; 2 if a hook failed, or if
the one that you named cannot run.`,
		Example:           "  hook-sync run reconcile\n  hook-sync run reconcile.d/10-pods-restart\n  hook-sync run post-refresh --dry-run",
		Args:              arguments(1, -1),
		ValidArgsFunction: a.completeEvents,
		RunE: func(c *cobra.Command, args []string) error {
			if dash := c.ArgsLenAtDash(); len(args) > 1 && (dash < 0 || dash > 1) {
				return usageError(c, fmt.Errorf(`unexpected argument %q; put "--" before the hooks' arguments`, args[1]))
			}
			s, err := a.settings()
			if err != nil {
				return err
			}
			event, only := strings.TrimSuffix(args[0], ".d"), ""
			if hook := path.Clean(args[0]); strings.Contains(hook, ".d/") {
				event, only = events.Of(hook), hook
			}
			pass := s.Pass(event, a.waiting)
			pass.Only = only
			pass.Args, pass.Timeout, pass.Stdout, pass.Stderr = args[1:], timeout, a.stderr, a.stderr
			if a.format == report.Text {
				pass.Stdout = a.stdout
			}
			if pass.Planned, err = a.restore(c.Context(), s, dryRun); err != nil {
				return err
			}
			run := pass.Run
			if dryRun {
				run = pass.Preview
			}
			result, err := run(c.Context())
			a.warn(result.Notes)
			if err != nil {
				return err
			}
			// Neither is an error, because a package may run an event that has no hooks yet.
			if len(result.Runs) == 0 && s.Event == "" {
				if unknown := unknownEvent(s, pass.Event); unknown != "" {
					a.say("%s", unknown)
				} else if !verbose && !dryRun {
					a.say("%s has no hooks", filepath.Join(s.Hooks, pass.Event+".d"))
				}
			}
			return a.printRuns(runReport{Header: report.NewHeader(dryRun), Result: result, verbose: verbose || dryRun})
		},
	}
	c.Flags().BoolVarP(&verbose, "verbose", "v", false, "list every hook, and why any is skipped")
	a.revisionFlag(c.Flags())
	a.hostPathFlag(c.Flags())
	hookTimeoutFlag(c, &timeout)
	dryRunFlag(c, &dryRun)
	return c
}

// restore reverses an overwrite, and tells of it. A broken package does not keep the hooks from running.
func (a *app) restore(ctx context.Context, s *agent.Node, dryRun bool) (*sync.Plan, error) {
	plan, err := s.Restore(ctx, dryRun, a.waiting)
	if errors.Is(err, agent.ErrNotCompared) {
		a.say("warning: cannot tell whether an edit was overwritten: %v", err)
		return nil, nil
	}
	if plan != nil {
		a.warn(plan.Notes)
		for _, item := range plan.Items {
			a.say("%s %s: %s", item.Action, item.Path, item.Reason)
		}
	}
	return plan, err
}

func (a *app) printRuns(r runReport) error {
	for _, run := range r.Runs {
		if run.Bad() {
			a.say("error: %s failed: %s", run.Path, run.Reason)
		} else if run.Due() {
			a.say("%s is skipped: %s", run.Path, run.Reason)
		}
	}
	if err := a.print(r); err != nil || !slices.ContainsFunc(r.Runs, events.Run.Bad) {
		return err
	}
	return exitError
}

type runReport struct {
	report.Header
	// Changed is always false: running hooks does not count as a change.
	Changed bool `json:"changed"`
	events.Result
	verbose bool
}

// Text leaves stdout to the hooks, unless more is asked for.
func (r runReport) Text(page *report.Page) {
	if !r.verbose {
		return
	}
	runTable(page, r.Runs, true)
	if len(r.Runs) == 0 {
		page.Line("The event has no hooks.")
	}
}

func runTable(page *report.Page, runs []events.Run, skipped bool) {
	var rows [][]string
	for _, run := range runs {
		if skipped || run.Outcome != events.Skipped {
			rows = append(rows, []string{run.Path, string(run.Outcome), run.Reason})
		}
	}
	page.Table([]string{"RUN", "RESULT", "REASON"}, rows)
}

// unknownEvent says that there is no such event, and suggests one. It returns ""
// for an event that has a folder, or that hook-sync runs itself.
func unknownEvent(s *agent.Node, event string) string {
	known := append(eventsIn(s.Hooks), events.Reconcile, events.PostRefresh)
	if slices.Contains(known, event) {
		return ""
	}
	if similar := hint.Similar(event, known); similar != "" {
		return fmt.Sprintf("there is no event %q in %s; did you mean %q?", event, s.Hooks, similar)
	}
	return fmt.Sprintf("there is no event %q in %s, so no hook is run", event, s.Hooks)
}
