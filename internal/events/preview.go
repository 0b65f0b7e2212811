package events

import (
	"context"
	"fmt"

	"github.com/hook-sync/hook-sync/hooks"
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
	return Result{Runs: Preview(entries), Notes: Warnings(entries)}, err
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
