package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/refresh"
	"github.com/hook-sync/hook-sync/internal/report"
)

func (a *app) refreshCommand() *cobra.Command {
	var dryRun bool
	var timeout time.Duration
	c := &cobra.Command{
		Use:   "refresh",
		Short: "Sync the hooks, then restart this node's stale pods",
		Long: `Sync the hooks. If the revision has changed, set the restart marker and run
post-refresh.d. Then run reconcile.d, whose shipped hook restarts the stale
pods. It is safe to repeat, and ends within 4 minutes.

Exit status: 0 once the files are synced, whatever hooks or the API server then
do; 2 if they are not. A bad config or state from a later release is reported
with 0, so that snapd does not roll the refresh back.`,
		Example: "  hook-sync refresh --dry-run\n  hook-sync refresh --revision 1.32.0",
		Args:    arguments(0, 0),
		RunE:    func(c *cobra.Command, _ []string) error { return a.refresh(c.Context(), dryRun, timeout) },
	}
	hookTimeoutFlag(c, &timeout)
	a.metricsFileFlag(c)
	dryRunFlag(c, &dryRun)
	return c
}

// unattendedSettings resolves the layout for the commands that go on with a bad config.
func (a *app) unattendedSettings() (*config.Settings, error) {
	s, err := config.Resolve(a.flags, a.process)
	if err == nil {
		s.Unattended = true
	}
	return s, err
}

func (a *app) refresh(ctx context.Context, dryRun bool, timeout time.Duration) error {
	s, err := a.unattendedSettings()
	if err != nil {
		return err
	}
	s.Refreshing = true
	r, err := refresh.Run(ctx, refresh.Options{Settings: s, DryRun: dryRun, HookTimeout: timeout, Output: a.stderr, Waiting: a.waiting})
	if err != nil {
		return err
	}
	if !dryRun {
		reportRefresh(ctx, s, r)
	}
	// The files are synced: a closed or full stdout must not roll a snap back.
	if err := a.printRefresh(r, dryRun); err != nil {
		a.printError("warning", err)
	}
	return nil
}

func (a *app) printRefresh(r *refresh.Report, dryRun bool) error {
	a.warn(r.Notes)
	a.warn(r.Failures)
	return a.print(refreshReport{report.NewHeader(dryRun), r, a})
}

type refreshReport struct {
	report.Header
	*refresh.Report
	app *app
}

func (r refreshReport) Text(page *report.Page) {
	planTable(page, &r.Plan, false)
	r.app.nextSteps(page, &r.Plan)
	runTable(page, r.Runs, false)
	pods.Table(page, r.Pods)
	page.Gap()
	if r.FirstInstall && len(r.HostPaths) > 0 {
		page.Line("This is a first install, so no pod is restarted. An upgrade restarts those that mount %s.", strings.Join(r.HostPaths, " or "))
	}
	switch {
	case r.DryRun:
		page.Line("Dry run: nothing was changed.")
	case r.RestartPending:
		page.Line("A restart is still pending; each reconcile pass tries it.")
	}
}
