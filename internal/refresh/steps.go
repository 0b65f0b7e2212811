package refresh

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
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
	if changed && (!machine.RunsOwnHooks() || machine.IsWorker()) {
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

func (o Options) pass(event string) events.Pass {
	pass := o.Settings.Pass(event, o.Waiting)
	pass.Timeout, pass.Stdout, pass.Stderr = o.HookTimeout, o.Output, o.Output
	return pass
}

func (j *job) collect(result events.Result, err error) {
	j.report.Runs = append(j.report.Runs, result.Runs...)
	j.report.Notes = append(j.report.Notes, result.Notes...)
	j.report.fail(err)
}

func (j *job) runPostRefresh(ctx context.Context, record revision.Record) {
	p := postRefreshProgress{ctx, j.tracker, record.Since}
	pass := j.pass(events.PostRefresh)
	pass.Progress = p
	result, err := pass.Run(ctx)
	j.collect(result, err)
	if err == nil {
		err = p.update(func(r *revision.Record) {
			// A pass that was busy or cut short leaves hooks that have not run.
			if !slices.ContainsFunc(result.Runs, func(run events.Run) bool { return run.Due() && !r.HasRun(run.Path) }) {
				r.Step, r.Ran = revision.Done, nil
			}
			j.report.Unfinished = r.Step != revision.Done
		})
		j.report.fail(err)
	}
	j.report.Unfinished = j.report.Unfinished || err != nil
}

// postRefreshProgress notes in the record which post-refresh hooks have run, so
// that none runs twice after a kill. It stops once a later refresh owns the record.
type postRefreshProgress struct {
	ctx     context.Context
	tracker revision.Tracker
	since   time.Time
}

func (p postRefreshProgress) isCurrent(r revision.Record) bool {
	return r.Step == revision.Running && r.Since.Equal(p.since)
}

func (p postRefreshProgress) Due(hook string) (bool, error) {
	r, err := p.tracker.Read()
	return p.isCurrent(r) && !r.HasRun(hook), err
}

func (p postRefreshProgress) Done(hook string) error {
	return p.update(func(r *revision.Record) { r.Ran = append(r.Ran, stored.Text(hook)) })
}

func (p postRefreshProgress) update(change func(*revision.Record)) error {
	ctx, cancel := cleanupContext(p.ctx)
	defer cancel()
	release, err := p.tracker.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	r, err := p.tracker.Read()
	if err != nil || !p.isCurrent(r) {
		return err
	}
	change(&r)
	return p.tracker.Write(r)
}

// cleanupContext gives a few seconds to write down what was done, even if ctx has ended.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.WithoutCancel(ctx), 5*time.Second, errors.New("the wait timed out"))
}
