package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/sync"
)

// syncAndMark syncs the hooks and sets the marker, with the lock that keeps
// other refreshes out. It returns the record as it is afterwards. An error means
// that the hooks are not synced.
func (j *job) syncAndMark(ctx context.Context) (revision.Record, error) {
	release, err := j.tracker.Lock(ctx)
	if err != nil {
		return revision.Record{}, err
	}
	defer release()
	s, err := j.readRevision(ctx)
	if err != nil {
		return revision.Record{}, err
	}
	j.noteLostRecord(s)

	// The step is written down before it begins. After a kill, the files alone
	// could not tell the next refresh that a restart is due, or that this was a
	// first install.
	intent := s.last
	intent.Step = s.now.Step
	switch intent.Step {
	case revision.Installing:
		err = j.tracker.Write(s.now)
	case revision.Syncing:
		intent.Next = s.now.Revision
		err = j.tracker.Write(intent)
	default:
	}
	if err != nil {
		return revision.Record{}, err
	}
	if err := j.sync(ctx, s.now); err != nil {
		return revision.Record{}, err
	}
	record, err := j.mark(s)
	if err != nil {
		j.report.fail(err)
		j.report.Unfinished = true
	}
	return record, nil
}

// mark follows a finished sync. If the revision has changed it sets the marker,
// and it records whether the post-refresh hooks are due.
func (j *job) mark(s revisionState) (revision.Record, error) {
	record := s.now
	record.Since = time.Now()
	switch s.now.Step {
	case revision.Running, revision.Done:
		// This writes only a file that is missing or damaged.
		return s.last, cmp.Or(j.tracker.Stamp(s.last), j.tracker.Write(s.last))
	case revision.Marking:
		record.Since = s.last.Since
	case revision.Syncing:
		// The time of the change is stored before the marker is set, because a
		// restart may begin as soon as the marker exists, and it goes by that time.
		record.Step = revision.Marking
		if err := j.tracker.Write(record); err != nil {
			return revision.Record{}, err
		}
	case revision.Installing:
	}
	changed, machine := record.Step == revision.Marking, j.Settings.Machine()
	record.Step = revision.Done
	// On a worker the restart is ours to do, and the snap does not always ask for it.
	if changed && !machine.SnapRestartsPods() {
		if err := j.tracker.SetMarker(); err != nil {
			return revision.Record{}, err
		}
	}
	if changed && !machine.RunsOwnHooks() {
		if entries, err := hooks.List(j.Settings.Hooks, events.PostRefresh); err != nil || len(entries) > 0 {
			record.Step = revision.Running
		}
	}
	if err := j.tracker.Stamp(record); err != nil {
		return revision.Record{}, err
	}
	return record, j.tracker.Write(record)
}

func (j *job) sync(ctx context.Context, now revision.Record) error {
	j.syncOptions.Revision = now.Revision
	plan, err := sync.Run(ctx, j.syncOptions)
	if err != nil {
		return err
	}
	plan.Notes = append(j.report.Notes, plan.Notes...)
	j.report.Plan = *plan
	j.report.SnapRunsHooks = j.Settings.Machine().SnapRestartsPods()
	return nil
}
