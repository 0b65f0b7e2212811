package agent

import (
	"context"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// saveReport keeps the report for "status", unless it has nothing to tell. snapd drops
// the output of a hook that succeeds, so this is all that is left.
func (j *job) saveReport(ctx context.Context) {
	r := j.report
	changed := r.hooksOrRevisionChanged()
	if !changed && len(r.Pods) == 0 && len(r.Failures) == 0 && !slices.ContainsFunc(r.Runs, events.Run.Bad) && !j.hasNewNote() {
		return
	}
	kept := &status.LastRefresh{
		Header: stored.Header{Schema: stored.Schema},
		Time:   time.Now().UTC().Truncate(time.Second), Revision: r.Revision, Pods: r.Pods, Notes: r.Notes, Failures: r.Failures,
		Hooks: slices.DeleteFunc(slices.Clone(r.Items), func(item sync.Item) bool { return item.Action == sync.None }),
	}
	// A hook's output may hold secrets, and anyone may read this file.
	for _, run := range r.Runs {
		run.Output = ""
		if run.Outcome != events.Skipped {
			kept.Runs = append(kept.Runs, run)
		}
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	err := status.ChangeSaved(ctx, j.Settings.State, func(saved *status.Saved) error {
		r.Notes = append(r.Notes, saved.Warnings...)
		if last := saved.LastRefresh; last != nil && !changed && last.Revision == kept.Revision {
			kept = merged(last, kept)
		}
		saved.LastRefresh = kept
		return nil
	})
	if err != nil {
		r.Notes = append(r.Notes, "cannot save this report: "+err.Error())
	}
}

// hasNewNote reports whether the report warns of something that the kept one does not.
func (j *job) hasNewNote() bool {
	if len(j.report.Notes) == 0 {
		return false
	}
	saved, _ := status.ReadSaved(j.Settings.State)
	last := saved.LastRefresh
	return last == nil || slices.ContainsFunc(j.report.Notes, func(note string) bool { return !slices.Contains(last.Notes, note) })
}

// merged lets what the first call did outlast a later one that only found the API server
// down. snapd calls us three times for one refresh.
func merged(last, next *status.LastRefresh) *status.LastRefresh {
	const maxNotes = 100
	notes := slices.DeleteFunc(last.Notes, func(note string) bool { return slices.Contains(next.Notes, note) })
	next.Hooks, next.Notes = last.Hooks, append(notes[max(0, len(notes)-maxNotes):], next.Notes...)
	for _, run := range slices.Backward(last.Runs) {
		if !slices.ContainsFunc(next.Runs, func(again events.Run) bool { return again.Path == run.Path }) {
			next.Runs = slices.Insert(next.Runs, 0, run)
		}
	}
	return next
}
