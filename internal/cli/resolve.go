package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// resolution is one way to resolve a conflict.
type resolution struct {
	purpose, flag string
	how           sync.Resolution
}

// resolutions returns the ways that would work for these hooks, as a dry run shows.
func (a *app) resolutions(ctx context.Context, names ...string) (ways []resolution) {
	_ = a.withHooks(ctx, func(o sync.Options) error { // With no hooks to look at, there is no way.
		o.DryRun = true
		for _, way := range []resolution{{"Keep your copy", "--keep", sync.KeepEdit}, {"Take the shipped one", "--take-default", sync.TakeDefault}} {
			if _, err := sync.Resolve(ctx, o, way.how, names...); err == nil {
				ways = append(ways, way)
			}
		}
		return nil
	})
	return ways
}

func (a *app) resolveCommandFor(names []string, flags ...string) string {
	args := []string{"resolve"}
	for _, name := range names {
		args = append(args, hookArgument(name))
	}
	return a.command(append(args, flags...)...)
}

// conflictSteps names the commands for one conflict.
func (a *app) conflictSteps(page *report.Page, name string) {
	page.Line("See the conflict: %s", a.command("diff", hookArgument(name)))
	ways := a.resolutions(context.Background(), name)
	if len(ways) > 0 && a.canAsk() {
		page.Line("Resolve it:       %s", a.resolveCommandFor([]string{name}))
		return
	}
	for _, way := range ways {
		page.Line("%s: %s", way.purpose, a.resolveCommandFor([]string{name}, way.flag))
	}
}

// errChooseAnother marks a way to resolve a conflict that is not possible here.
var errChooseAnother = errors.New("choose another way")

// suggestOtherWays replaces the hint of a merge, an editor or a prompt that was not possible.
func (a *app) suggestOtherWays(ctx context.Context, err error, names []string) error {
	cannotMerge := errors.Is(err, sync.ErrCannotMerge)
	if !cannotMerge && !errors.Is(err, errChooseAnother) {
		return err
	}
	ways := a.resolutions(ctx, names...)
	if cannotMerge && len(ways) == 2 && a.canEdit(ctx, names) {
		ways = slices.Insert(ways, 0, resolution{purpose: "Merge it in your editor", flag: "--edit"})
	}
	var choices []string
	for _, way := range ways {
		choices = append(choices, fmt.Sprintf(`%s with "%s"`, strings.ToLower(way.purpose), a.resolveCommandFor(names, way.flag)))
	}
	if choices == nil {
		choices = []string{`see what is still to do with "hook-sync status"`}
	}
	return hint.With(errors.New(err.Error()), "%s", strings.Join(choices, ", or "))
}

func (a *app) canEdit(ctx context.Context, names []string) bool {
	if _, err := a.editor(); err != nil {
		return false
	}
	err := a.withHooks(ctx, func(o sync.Options) error {
		comparisons, err := sync.Compare(ctx, o, names...)
		for _, c := range comparisons {
			if _, err := editorDraft(c); err != nil {
				return err
			}
		}
		return err
	})
	return err == nil
}
