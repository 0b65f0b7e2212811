package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// Report is what a refresh did, or would do.
type Report struct {
	// Changed is set if a hook, the revision, a pod or the cordon has changed, or in a dry run would.
	Changed bool `json:"changed"`
	sync.Plan
	FirstInstall    bool           `json:"firstInstall"`
	RevisionChanged bool           `json:"revisionChanged"`
	Runs            []events.Run   `json:"runs"`
	Pods            []pods.Outcome `json:"pods"`
	// Replacements are those that a strict refresh found not Ready.
	Replacements []pods.Replacement `json:"replacements,omitempty"`
	// FailedHooks are the hooks whose last run failed, in this refresh or before it.
	FailedHooks []events.Failure `json:"failedHooks,omitempty"`
	// HostPaths are the paths whose pods a new revision restarts.
	HostPaths []string `json:"hostPaths"`
	// Mounts are the stale ones of the pods that the refresh does not restart.
	Mounts []mounts.Finding `json:"mounts,omitempty"`
	// RestartPending is set if the marker is still there at the end.
	RestartPending bool `json:"restartPending"`
	// RestartWaiting says what the restart waits for in a rollout. That is normal, and no failure.
	RestartWaiting string `json:"restartWaiting,omitempty"`
	// Restart says who does a pending restart, or why nobody does.
	Restart status.Restart `json:"-"`
	// Uncordoned is set if the cordon that an earlier restart left behind is lifted.
	Uncordoned bool `json:"uncordoned,omitempty"`
	// SnapRunsHooks is set if the snap runs its hooks itself, so that the refresh runs none.
	SnapRunsHooks bool `json:"snapRunsHooks,omitempty"`
	// Failures are what went wrong besides hooks, and did not stop the refresh.
	Failures []string `json:"failures,omitempty"`
	// Unfinished is set if the next refresh has something to carry on with.
	Unfinished bool `json:"unfinished,omitempty"`

	// tryAgain is set if the restart is not complete yet.
	tryAgain bool
	// failed is set if one of the Failures has any other cause.
	failed bool
}

// NeedsAttention reports whether a person has to act: there is a conflict, a
// hook has failed, or the config or something else went wrong.
func (r *Report) NeedsAttention() bool {
	return r.failed || len(r.Conflicts()) > 0 || len(r.FailedHooks) > 0 ||
		slices.ContainsFunc(r.Runs, func(run events.Run) bool { return run.Bad() && !run.WaitsForRestart })
}

// RestartIncomplete reports whether a pod remains, or a replacement is not Ready.
func (r *Report) RestartIncomplete() bool { return r.tryAgain }

func (r *Report) hooksOrRevisionChanged() bool {
	return r.Changes() > 0 || r.RevisionChanged || r.FirstInstall
}

// fail adds an error and its hint to the Failures. It does nothing for nil.
func (r *Report) fail(err error) {
	if errors.Is(err, pods.ErrTryAgain) {
		r.tryAgain = true
	} else if err != nil {
		r.failed = true
	}
	if advice := hint.Of(err); advice != "" {
		r.Failures = append(r.Failures, fmt.Sprintf("%v; %s", err, advice))
	} else if err != nil {
		r.Failures = append(r.Failures, err.Error())
	}
}

// setRestart also warns if hook-sync does not do a pending restart, and that needs saying.
func (r *Report) setRestart(restart status.Restart) {
	r.Restart, r.RestartPending = restart, restart.Pending
	if restart.Pending && restart.Off != "" {
		r.Notes = append(r.Notes, RestartOffNote(restart.Off))
	} else if restart.Pending && (restart.By == status.ByOperator || restart.By == status.ByEditedHook) {
		r.Notes = append(r.Notes, restart.Others())
	}
}

// note adds a warning to the report.
func (j *job) note(format string, args ...any) {
	j.report.Notes = append(j.report.Notes, fmt.Sprintf(format, args...))
}

// collect adds the result of an event's pass to the report.
func (j *job) collect(result events.Result, err error) {
	j.report.Runs = append(j.report.Runs, result.Runs...)
	j.report.Notes = append(j.report.Notes, result.Notes...)
	j.report.fail(err)
}

// noteFailedHooks adds the hooks whose last run failed, also in an earlier refresh.
// A dry run leaves out those that it would run again, since they may then succeed.
func (j *job) noteFailedHooks() {
	failures, _ := events.Failures(j.Settings.Hooks, j.Settings.State) // status and doctor say so if they cannot be read.
	j.report.FailedHooks = slices.DeleteFunc(failures, func(f events.Failure) bool {
		return slices.Contains(j.report.Runs, events.Run{Path: string(f.Path), Outcome: events.WouldRun})
	})
}

// RestartOffNote is the report's note about a restart that is switched off.
func RestartOffNote(why string) string { return "no pod is restarted: " + why }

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
