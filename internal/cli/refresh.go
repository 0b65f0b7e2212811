package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) refreshCommand() *cobra.Command {
	var o agent.Options
	c := &cobra.Command{
		Use:   "refresh",
		Short: "Sync the hooks, then restart the pods that use the old files",
		Long: `Use this after each upgrade of the package. Its scripts usually run it for you.

Sync the hooks. If the revision has changed, set the restart marker and run
post-refresh.d. Then run reconcile.d, whose shipped hook restarts this node's
pods that still use the old revision's files. It is safe to repeat, and ends
within 4 minutes.

With --dry-run --from, show what installing a .deb, .rpm or .snap would do: which
hooks would conflict, and which pods would restart. Nothing in the file is run.

--skip-reconcile stops before reconcile.d. It is for a snap's install and
post-refresh hooks, which run while the snap's services are stopped.

--timeout is for each hook. The restart has its own limit, restart.timeout.

--strict is for automation such as Ansible, and never for a package's own
scripts. It waits until the restarted pods are back and Ready, for as long as
restart.timeout says. --timeout then limits that wait, as well as each hook.

Exit status: 0 once the files are synced, whatever hooks or the API server then
do; 2 if they are not. A bad config or state from a later release is reported
with 0, so that snapd does not roll the refresh back. With --strict: 1 after a
conflict, a failed hook or a bad config; else 75 if the restart is not complete.`,
		Example: "  hook-sync refresh --dry-run\n  hook-sync refresh --dry-run --from hook-sync_1.1.0_amd64.deb\n  hook-sync refresh --revision 1.32.0",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			if o.Strict && o.SkipReconcile {
				return usageError(c, errors.New("--strict waits for the restart, which --skip-reconcile leaves out; give only one of them"))
			}
			if c.Flags().Changed("from") && (!o.DryRun || a.packageFile == "") {
				return usageError(c, errors.New("--from takes a package's file, and needs --dry-run; hook-sync installs no package"))
			}
			return a.refresh(c.Context(), o)
		},
	}
	hookTimeoutFlag(c, &o.HookTimeout)
	a.revisionFlag(c.Flags())
	a.hostPathFlag(c.Flags())
	a.metricsFileFlag(c)
	dryRunFlag(c, &o.DryRun)
	c.Flags().StringVar(&a.packageFile, "from", "", "with --dry-run, preview the package in `FILE`")
	c.Flags().BoolVar(&o.Strict, "strict", false, "wait for the restart, and fail on any trouble")
	c.Flags().BoolVar(&o.SkipReconcile, "skip-reconcile", false, "leave reconcile.d and the restart to the daemon")
	return c
}

func (a *app) refresh(ctx context.Context, o agent.Options) error {
	s, err := a.unattendedSettings()
	if err != nil {
		return err
	}
	s.Refreshing = true
	progress := a.newProgress()
	printer := &refreshPrinter{app: a, dryRun: o.DryRun}
	o.Settings, o.Output, o.Progress, o.Synced = s, a.stderr, progress.show, printer.synced
	o.Waiting = func(holder string) {
		progress.clear()
		a.waiting(holder)
	}
	if a.format == report.Text {
		s.ReportRestartsOfHooks()
		o.Output = progress
	}
	var r *agent.Report
	if a.packageFile != "" {
		r, err = agent.PreviewUpgrade(ctx, o, a.packageFile)
	} else {
		r, err = agent.Run(ctx, o)
	}
	progress.clear()
	if err != nil {
		return err
	}
	if !o.DryRun {
		applied := &r.Plan
		if len(r.Failures) > 0 {
			applied = nil // The sync may not have run.
		}
		r.Notes = append(r.Notes, reportOnce(ctx, s, applied)...)
	}
	printer.finished(r)
	switch {
	case o.Strict && r.NeedsAttention():
		return exitAttention
	case o.Strict && r.RestartIncomplete():
		return exitTryAgain
	}
	return nil
}

// reportOnce reports on the node after a command, and returns what fails as warnings.
// applied is the sync that the command has carried out, or nil.
func reportOnce(ctx context.Context, s *agent.Node, applied *sync.Plan) (warnings []string) {
	for _, err := range new(status.Reporter).Report(ctx, s.StatusNode(), applied) {
		warnings = append(warnings, report.Warn.Of(err, "").String())
	}
	return warnings
}

// refreshPrinter prints a refresh in the order in which things happen: the sync,
// what the hooks print, the hooks' results, the pods, and what is left to do.
type refreshPrinter struct {
	app    *app
	dryRun bool

	printedSync bool
	// notes and failures count those that have been printed.
	notes, failures int
	// err is the first failure to write to stdout.
	err error
}

// synced prints the first part of the text. JSON and YAML are one document, at the end.
func (p *refreshPrinter) synced(r *agent.Report) {
	if p.app.format != report.Text {
		return
	}
	p.warn(r)
	p.print(section(func(page *report.Page) { planTable(page, &r.Plan, false) }))
	p.printedSync = true
}

// finished prints the rest, and makes the printer ready for another refresh.
func (p *refreshPrinter) finished(r *agent.Report) {
	if p.app.format == report.Text {
		if !p.printedSync {
			p.synced(r)
		}
		p.printAfterGap(func(page *report.Page) { whatRan(page, r) })
		p.warn(r)
		p.printAfterGap(func(page *report.Page) { p.whatIsLeft(page, r) })
	} else {
		p.app.allWithFlags(r.Notes)
		p.app.allWithFlags(r.Failures)
		p.warn(r)
		p.print(refreshDocument{report.NewHeader(p.dryRun), r})
	}
	// The files are synced: a closed or full stdout must not roll a snap back.
	if p.err != nil {
		p.app.printError("warning", p.err)
	}
	*p = refreshPrinter{app: p.app, dryRun: p.dryRun}
}

// warn prints the warnings that are new.
func (p *refreshPrinter) warn(r *agent.Report) {
	warnings := slices.Concat(r.Notes[p.notes:], r.Failures[p.failures:])
	if p.app.format == report.Text {
		// It is normal to switch the restart off, and the text ends by saying so.
		warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == agent.RestartOffNote(r.Restart.Off) })
	}
	p.app.warn(warnings)
	p.notes, p.failures = len(r.Notes), len(r.Failures)
}

func (p *refreshPrinter) print(r report.Report) {
	if p.err == nil {
		p.err = p.app.print(r)
	}
}

// printAfterGap prints an empty line and then the section, unless that is empty.
func (p *refreshPrinter) printAfterGap(write section) {
	p.print(section(func(page *report.Page) {
		page.Continue()
		write(page)
	}))
}

func whatRan(page *report.Page, r *agent.Report) {
	runs := slices.Clone(r.Runs)
	for i, run := range runs {
		if run.WaitsForRestart && r.RestartWaiting != "" {
			runs[i] = events.Run{Path: run.Path, Outcome: "waiting", Reason: "the restart is not finished yet"}
		}
	}
	runTable(page, runs, false)
	pods.Table(page, r.Pods)
}

// whatIsLeft says how things stand, and ends with the commands for the operator to run.
func (p *refreshPrinter) whatIsLeft(page *report.Page, r *agent.Report) {
	if r.SnapRunsHooks {
		page.Line("The snap runs its hooks itself, so this refresh runs none.")
	}
	if r.FirstInstall && len(r.HostPaths) > 0 && len(r.Pods) == 0 {
		page.Line("This is a first install, so no pod is restarted.")
		page.Line("An upgrade restarts the pods that mount %s.", strings.Join(r.HostPaths, " or "))
	}
	if r.Uncordoned && p.dryRun {
		page.Line("An earlier restart left the node cordoned. It would be uncordoned.")
	} else if r.Uncordoned {
		page.Line("An earlier restart had left the node cordoned. It is uncordoned now.")
	}
	replacementLines(page, r.Replacements)
	p.pendingRestart(page, r)
	p.app.failedHooksText(page, r.FailedHooks)
	p.app.nextSteps(page, &r.Plan)
}

func (p *refreshPrinter) pendingRestart(page *report.Page, r *agent.Report) {
	switch {
	case p.dryRun:
		if r.RestartWaiting != "" {
			page.Line("No pod would be restarted yet: %s.", r.RestartWaiting)
		}
		page.Line("Dry run: nothing was changed.")
	case !r.RestartPending:
	case r.Restart.Off != "":
		page.Line("A restart is still pending, but it is switched off: %s.", r.Restart.Off)
	case r.RestartWaiting != "":
		page.Line("A restart is still pending: %s.", r.RestartWaiting)
		page.Line("That is normal during a rollout. Each reconcile pass carries it on.")
	case r.Restart.By == status.BySnap:
		page.Line("A restart is still pending. The snap's own hook does it.")
	case r.Restart.By.IsOther():
		page.Line("A restart is still pending, and is left to you.")
	default:
		page.Line("A restart is still pending. Each reconcile pass tries it again.")
		page.Line("If it stays pending, find out why: %s", p.app.command("doctor"))
	}
}

// section is a part of a text report.
type section func(*report.Page)

func (s section) Text(page *report.Page) { s(page) }

// refreshDocument is the report as JSON or YAML.
type refreshDocument struct {
	report.Header
	*agent.Report
}

// Text has nothing to write: refreshPrinter prints the text in sections.
func (refreshDocument) Text(*report.Page) {}
