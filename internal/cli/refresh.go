package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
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
