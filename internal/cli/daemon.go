package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/status"
)

func (a *app) daemonCommand() *cobra.Command {
	var dryRun bool
	o := agent.DaemonOptions{Settings: a.unattendedSettings, Every: 5 * time.Second, Log: a.say, AfterPass: reportPasses()}
	printer := &refreshPrinter{app: a}
	o.Synced, o.Refreshed = printer.synced, printer.finished
	c := &cobra.Command{
		Use:   "daemon",
		Short: "Refresh, then run the reconcile hooks every few seconds",
		Long: `Use this as a service, so that a restart that has to wait is finished later.

Refresh, then run reconcile.d again and again. A hook that keeps failing is
logged once, and then summarised. With --snap it also refreshes when that snap's
revision changes, saves each edit within a second, and with sync.restoreEdits
puts edits back after the snap has overwritten them.

It also reports stale mounts, and with "restart.stale" restarts their pods.

Exit status: 0 when stopped by a signal; 2 for a broken package at the start.`,
		Example: "  hook-sync daemon --every 10s\n  hook-sync daemon --snap microk8s",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			if dryRun {
				return a.refresh(c.Context(), agent.Options{DryRun: true, HookTimeout: o.HookTimeout})
			}
			return agent.RunDaemon(c.Context(), o)
		},
	}
	c.Flags().Var((*positiveDuration)(&o.Every), "every", "pause this `TIME` between passes")
	hookTimeoutFlag(c, &o.HookTimeout)
	a.metricsFileFlag(c)
	dryRunFlag(c, &dryRun)
	return c
}

// reportPasses returns what the daemon calls after each pass.
func reportPasses() func(context.Context, *agent.Node) error {
	var reporter status.Reporter
	return func(ctx context.Context, s *agent.Node) error {
		return errors.Join(reporter.Report(ctx, s.StatusNode(), nil)...)
	}
}
