package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) resolveCommand() *cobra.Command {
	var keep, takeDefault, merge, edit, all, dryRun bool
	c := &cobra.Command{
		Use:   "resolve (HOOK... | --all) [--keep | --take-default | --merge | --edit]",
		Short: "Resolve a conflict, or restore a deleted hook",
		Long: `Use this when both you and the package have changed a hook.

Resolve the conflicts of the named hooks, or with --all every conflict that
"status" shows. If you choose no way with a flag, it shows each diff on the
terminal and asks. What it replaces goes to the history, for "undo".

--keep, --take-default and --merge resolve all the hooks or none. To merge only
those that can be merged, use "sync --merge".

--edit opens $VISUAL or $EDITOR on a merged copy. A result with conflict
markers is never installed.

Exit status: 0 done; 2 error.`,
		Example: `  hook-sync resolve reconcile.d/10-pods-restart --merge
  hook-sync resolve reconcile.d/10-pods-restart --take-default
  hook-sync resolve --all --keep`,
		Args:              arguments(0, -1),
		ValidArgsFunction: a.completeHooks,
		RunE: func(c *cobra.Command, names []string) error {
			ctx := c.Context()
			var chosen []sync.Resolution
			for how, given := range map[sync.Resolution]bool{sync.KeepEdit: keep, sync.TakeDefault: takeDefault, sync.MergeEdit: merge} {
				if given {
					chosen = append(chosen, how)
				}
			}
			if len(chosen) > 1 || len(chosen) == 1 && edit {
				return usageError(c, errors.New("give only one of --keep, --take-default, --merge and --edit"))
			}
			if all == (len(names) > 0) {
				return usageError(c, errors.New("either name the hooks to resolve, or give --all"))
			}
			if all {
				var err error
				names, err = a.conflicts(ctx)
				if err != nil {
					return err
				}
			}
			if len(names) == 0 {
				return a.print(noConflictReport{planReport{report.NewHeader(dryRun), false, &sync.Plan{Items: []sync.Item{}}, a}})
			}
			err := a.changeHooks(ctx, dryRun, func(o sync.Options) (*sync.Plan, error) {
				switch {
				case len(chosen) == 1:
					return sync.Resolve(ctx, o, chosen[0], names...)
				case edit:
					return resolveEach(ctx, o, names, a.edit)
				}
				return resolveEach(ctx, o, names, a.promptResolver())
			})
			return a.suggestOtherWays(ctx, err, names)
		},
	}
	c.Flags().BoolVar(&keep, "keep", false, "keep your copy, and end the conflict")
	c.Flags().BoolVar(&takeDefault, "take-default", false, "install the shipped copy")
	c.Flags().BoolVar(&merge, "merge", false, "merge the two, if the changes do not overlap")
	c.Flags().BoolVar(&edit, "edit", false, "merge the two in your editor")
	c.Flags().BoolVar(&all, "all", false, "resolve every hook that is in conflict")
	a.revisionFlag(c.Flags())
	dryRunFlag(c, &dryRun)
	return c
}

// conflicts names the hooks that status shows as conflicts.
func (a *app) conflicts(ctx context.Context) ([]string, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	plan, err := s.PlanSync(ctx, a.waiting)
	if err != nil {
		return nil, err
	}
	return plan.Conflicts(), nil
}

// noConflictReport is the report of "resolve --all" when it has nothing to do.
type noConflictReport struct{ planReport }

func (noConflictReport) Text(page *report.Page) { page.Line("There is no conflict to resolve.") }

// resolver resolves one hook with the operator's help.
type resolver func(context.Context, sync.Options, sync.Comparison) (*sync.Plan, error)

// resolveEach makes one change for each hook, so that no lock is held while a person thinks.
func resolveEach(ctx context.Context, o sync.Options, names []string, resolve resolver) (*sync.Plan, error) {
	o.Merge = false
	comparisons, err := sync.Compare(ctx, o, names...)
	if err != nil {
		return nil, err
	}
	all := &sync.Plan{Items: []sync.Item{}}
	for i, c := range comparisons {
		plan, err := resolve(ctx, o, c)
		if err != nil && i > 0 {
			return nil, hint.With(fmt.Errorf("%w; the hooks before it are resolved", err), `see "hook-sync status"`)
		} else if err != nil {
			return nil, err
		}
		all.Items, all.Notes = append(all.Items, plan.Items...), append(all.Notes, plan.Notes...)
		all.Revision, all.Change = plan.Revision, max(all.Change, plan.Change)
	}
	return all, nil
}
