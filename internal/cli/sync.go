package cli

import (
	"context"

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
