package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) resolveCommand() *cobra.Command {
	var keep, takeDefault, merge, edit, dryRun bool
	c := &cobra.Command{
		Use:   "resolve HOOK... [--keep | --take-default | --merge | --edit]",
		Short: "Settle a conflict, or restore a deleted hook",
		Long: `Settle the conflicts of the named hooks. With no flag on a terminal, it shows
the diff and asks. What it replaces goes to the history, for "undo".

--edit opens $VISUAL or $EDITOR on a merged copy. A result with conflict
markers is never installed.

Exit status: 0 done; 2 error.`,
		Example: `  hook-sync resolve reconcile.d/10-pods-restart --merge
  hook-sync resolve reconcile.d/10-pods-restart --take-default`,
		Args:              arguments(1, -1),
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
	c.Flags().BoolVar(&keep, "keep", false, "keep your copy, and accept it against today's")
	c.Flags().BoolVar(&takeDefault, "take-default", false, "install the shipped copy")
	c.Flags().BoolVar(&merge, "merge", false, "merge the two, if the changes do not overlap")
	c.Flags().BoolVar(&edit, "edit", false, "merge the two in your editor")
	dryRunFlag(c, &dryRun)
	return c
}

// resolver resolves one hook with the operator's help.
type resolver func(context.Context, sync.Options, sync.Comparison) (*sync.Plan, error)

// resolveEach makes one change a hook, so that no lock is held while a person thinks.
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

// edit resolves a hook in the operator's editor.
func (a *app) edit(ctx context.Context, o sync.Options, c sync.Comparison) (*sync.Plan, error) {
	if o.DryRun {
		_, err := editorDraft(c)
		c.Action, c.Reason, c.Conflict = sync.Merge, "would be merged in your editor", false
		return &sync.Plan{Items: []sync.Item{c.Item}}, err
	}
	e := editor{Command: cmp.Or(a.process.Getenv("VISUAL"), a.process.Getenv("EDITOR")), Stdin: a.stdin, Stdout: a.stderr, Stderr: a.stderr}
	if isTerminal(a.stdout) {
		e.Stdout = a.stdout
	}
	if e.Command == "" && !isTerminal(a.stdin) {
		return nil, hint.With(errors.New("there is no terminal, and no editor is named"), "set $VISUAL or $EDITOR")
	}
	return e.Resolve(ctx, o, c)
}
