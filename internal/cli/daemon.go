package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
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
puts edits back after the snap has overwritten them. On MicroK8s it also takes
over the restart of pods, so that budgets and the rollout limit apply.

It also reports stale mounts, and with "restart.stale" restarts their pods.
With --host-root it does only that, and syncs and runs no hooks.

Exit status: 0 when stopped by a signal; 2 for a broken package at the start,
or with --host-root for a lack of credentials.`,
		Example: "  hook-sync daemon --every 10s\n  hook-sync daemon --snap microk8s",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			switch inPod := a.flags.HostRoot != ""; {
			case inPod && dryRun:
				return hint.With(errors.New("with --host-root, the daemon has no refresh to preview"),
					"see what it would restart with: %s", a.command("pods", "restart", "--stale", "--dry-run"))
			case inPod:
				return agent.RunDaemonSet(c.Context(), o)
			case dryRun:
				return a.refresh(c.Context(), agent.Options{DryRun: true, Daemon: true, HookTimeout: o.HookTimeout})
			}
			return agent.RunDaemon(c.Context(), o)
		},
	}
	c.Flags().Var((*positiveDuration)(&o.Every), "every", "pause this `TIME` between passes")
	hookTimeoutFlag(c, &o.HookTimeout)
	a.revisionFlag(c.Flags())
	a.hostPathFlag(c.Flags())
	a.metricsFileFlag(c)
	a.hostRootFlag(c.Flags())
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

func (a *app) handBackCommand() *cobra.Command {
	var dryRun bool
	c := &cobra.Command{
		Use:   "hand-back",
		Short: "Let MicroK8s restart its pods itself again",
		Long: `Use this if you have stopped the daemon for good. Removing hook-sync runs it.

Remove the file with which the daemon makes a snap's own restart hook stand
down. A file that you have created or touched stays, and so does one of a snap
that a daemon still looks after.

Exit status: 0 done; 2 error.`,
		Example: "  hook-sync hand-back",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			// The snap that the settings name may be gone, and a bad config does not matter.
			settings, err := config.Resolve(config.Flags{Root: cmp.Or(a.flags.Root, a.process.Getenv("HOOK_SYNC_ROOT"))}, config.Process{})
			if err != nil {
				return err
			}
			r := handBackReport{Header: report.NewHeader(dryRun)}
			r.Snaps, r.Warnings, err = (&agent.Node{Settings: settings}).HandBack(c.Context(), dryRun)
			r.Changed = len(r.Snaps) > 0
			a.warn(r.Warnings)
			if err != nil {
				return err
			}
			return a.print(r)
		},
	}
	dryRunFlag(c, &dryRun)
	return c
}

type handBackReport struct {
	report.Header
	Changed  bool     `json:"changed"`
	Snaps    []string `json:"snaps,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

func (r handBackReport) Text(page *report.Page) {
	for _, snap := range r.Snaps {
		if r.DryRun {
			page.Line("Dry run: the restart would be handed back to snap %s.", snap)
		} else {
			page.Line("The restart is handed back to snap %s.", snap)
		}
	}
}

func (a *app) checkReadyCommand() *cobra.Command {
	c := &cobra.Command{
		Use:    "check-ready",
		Hidden: true,
		Short:  "Tell the kubelet whether the daemon watches the mounts",
		Long: `Say why the daemon cannot check the mounts. This is the DaemonSet's readiness
probe, and it opens no connection.

Exit status: 0 ready; 2 not ready.`,
		Example: "  hook-sync check-ready --host-root /host",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			s, err := a.settings()
			if err != nil {
				return err
			}
			return s.CheckReady(c.Context())
		},
	}
	a.hostRootFlag(c.Flags())
	return c
}

func (a *app) checkHealthCommand() *cobra.Command {
	c := &cobra.Command{
		Use:    "check-health",
		Hidden: true,
		Short:  "Tell snapd how the snap is doing",
		Long: `Set the snap's health from its conflicts and its restart. This is for a snap's
check-health hook.

Exit status: 0 always, so that it cannot fail a refresh of the snap.`,
		Example: "  hook-sync check-health",
		Args:    arguments(0, 0),
		Run: func(c *cobra.Command, _ []string) {
			s, err := a.unattendedSettings()
			if err == nil {
				err = status.CheckHealth(c.Context(), s.StatusNode())
			}
			if err != nil {
				a.printError("warning", err)
			}
		},
	}
	a.revisionFlag(c.Flags())
	return c
}
