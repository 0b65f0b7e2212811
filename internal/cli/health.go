package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/refresh"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
)

func (a *app) checkHealthCommand() *cobra.Command {
	return &cobra.Command{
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
}

func (a *app) metricsFileFlag(c *cobra.Command) {
	c.Flags().StringVar(&a.flags.MetricsFile, "metrics-file", "", "keep Prometheus metrics in `FILE`")
}

// reportRefresh reports on the node after a refresh. What fails becomes a warning in r.
func reportRefresh(ctx context.Context, s *config.Settings, r *refresh.Report) {
	applied := &r.Plan
	if len(r.Failures) > 0 {
		applied = nil // The sync may not have run.
	}
	for _, err := range new(status.Reporter).Report(ctx, s.StatusNode(), applied) {
		r.Notes = append(r.Notes, report.Warn.Of(err, "").String())
	}
}

// reportPasses returns what the daemon calls after each pass.
func reportPasses() func(context.Context, *config.Settings) error {
	var reporter status.Reporter
	return func(ctx context.Context, s *config.Settings) error {
		return errors.Join(reporter.Report(ctx, s.StatusNode(), nil)...)
	}
}
