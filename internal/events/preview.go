package events

import (
	"context"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync"
)

// Preview returns the runs of a dry run.
func Preview(entries []hooks.Entry) []Run {
	runs := make([]Run, len(entries))
	for i, e := range entries {
		runs[i] = Run{Path: e.Path, Outcome: WouldRun}
		if e.Skip != "" {
			runs[i].Outcome, runs[i].Reason = Skipped, string(e.Skip)
		}
	}
	return runs
}

// Preview is the dry run of Run.
func (p Pass) Preview(ctx context.Context) (Result, error) {
	entries, err := sync.List(ctx, p.Folders, p.Event)
	if p.Planned != nil {
		entries, err = p.Planned.Event(p.Event)
	}
	if err != nil {
		return Result{}, err
	}
	runs, err := p.plan(entries)
	return Result{Runs: runs, Notes: Warnings(entries)}.asked(), err
}

// plan gives each hook of the event a run. If one hook is asked for, it is an error
// that this hook would not run.
func (p Pass) plan(entries []hooks.Entry) ([]Run, error) {
	runs := Preview(entries)
	if p.Only == "" {
		return runs, nil
	}
	switch i := slices.IndexFunc(entries, func(e hooks.Entry) bool { return e.Path == p.Only }); {
	case i < 0:
		return nil, hint.With(fmt.Errorf("cannot run %q: there is no such hook in %q", p.Only, p.Folders.Hooks),
			`"hook-sync status --all" lists the hooks`)
	case entries[i].Skip != "":
		return nil, fmt.Errorf("cannot run %q: %s", p.Only, entries[i].Skip)
	}
	for i := range runs {
		if runs[i].Path != p.Only {
			runs[i].Outcome, runs[i].Reason = Skipped, reasonNotAsked
		}
	}
	return runs, nil
}

// asked leaves out the hooks that were not asked for.
func (r Result) asked() Result {
	r.Runs = slices.DeleteFunc(r.Runs, func(run Run) bool { return run.Reason == reasonNotAsked })
	return r
}

// Warnings names the hooks that are skipped because they cannot be trusted. No
// one chose to switch those off, so they must not be skipped in silence.
func Warnings(entries []hooks.Entry) (warnings []string) {
	for _, e := range entries {
		if e.Skip == hooks.WorldWritable || e.Skip == hooks.Replaceable {
			warnings = append(warnings, fmt.Sprintf("%s is skipped: %s", e.Path, e.Skip))
		}
	}
	return warnings
}
