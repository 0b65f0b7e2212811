package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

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
