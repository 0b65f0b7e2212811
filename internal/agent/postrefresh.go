package agent

import (
	"context"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
)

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
