package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// runningHook names the post-refresh hook that has been started and has not finished.
//
// The record counts a hook as run from before it starts, and this file takes that back
// until the hook has ended. Removing a file needs no space, so a hook that has
// succeeded stays done even if the disk has filled meanwhile.
type runningHook struct {
	stored.Header
	Hook stored.Text `json:"hook"`
}

func (s *Node) runningHookFile() string { return s.stateFile("running-hook.json") }

// finishedHooks lists the post-refresh hooks that have had their turn.
func (s *Node) finishedHooks(r revisionRecord) []stored.Text {
	var unfinished runningHook
	_ = stored.ReadFile(s.runningHookFile(), &unfinished) // Mostly there is none.
	return slices.DeleteFunc(slices.Clone(r.Ran), func(hook stored.Text) bool { return hook == unfinished.Hook })
}

func (j *job) runPostRefresh(ctx context.Context, revision revisionRecord) {
	p := postRefreshProgress{ctx, j.Settings, revision.Since}
	pass := j.pass(events.PostRefresh)
	pass.Progress = p
	result, err := pass.Run(ctx)
	j.collect(result, err)
	if err == nil {
		err = p.update(func(r *revisionRecord) {
			// A pass that was busy or cut short leaves hooks that have not run.
			finished := j.Settings.finishedHooks(*r)
			if !slices.ContainsFunc(result.Runs, func(run events.Run) bool { return run.Due() && !slices.Contains(finished, stored.Text(run.Path)) }) {
				r.Step, r.Ran = done, nil
			}
			j.report.Unfinished = r.Step != done
		})
		j.report.fail(err)
	}
	j.report.Unfinished = j.report.Unfinished || err != nil
}

// postRefreshProgress notes in the record which post-refresh hooks have run, so
// that none runs twice after a kill. It stops once a later refresh owns the record.
type postRefreshProgress struct {
	ctx   context.Context
	node  *Node
	since time.Time
}

func (p postRefreshProgress) isCurrent(r revisionRecord) bool {
	return r.Step == running && r.Since.Equal(p.since)
}

func (p postRefreshProgress) Due(hook string) (bool, error) {
	l, err := p.node.readRecord()
	return p.isCurrent(l.Revision) && !slices.Contains(p.node.finishedHooks(l.Revision), stored.Text(hook)), err
}

// Begin first stores that the last hook did not finish, if it did not, because the file is about to name another.
func (p postRefreshProgress) Begin(hook string) error {
	if err := p.update(func(r *revisionRecord) { r.Ran = p.node.finishedHooks(*r) }); err != nil {
		return err
	}
	if err := stored.WriteFile(p.node.runningHookFile(), &runningHook{Hook: stored.Text(hook)}); err != nil {
		return err
	}
	return p.update(func(r *revisionRecord) { r.Ran = append(r.Ran, stored.Text(hook)) })
}

func (p postRefreshProgress) Done(string) error { return os.Remove(p.node.runningHookFile()) }

func (p postRefreshProgress) update(change func(*revisionRecord)) error {
	// A restart may hold the lock for a whole step.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), 20*time.Second)
	defer cancel()
	release, err := p.node.lock(ctx, nil)
	if err != nil {
		return err
	}
	defer release()
	return p.node.changeRecord(func(r *record) {
		if p.isCurrent(r.Revision) {
			change(&r.Revision)
		}
	})
}

// postRefreshObstacle says why the post-refresh hooks keep this node out of a rollout: a
// failure there is the first sign of a bad release. With onlyFinished, the hooks that
// have yet to finish in this refresh are taken to succeed.
func (s store) postRefreshObstacle(onlyFinished bool) error {
	l, recordErr := s.load()
	failures, err := events.Failures(s.Hooks, s.State)
	if err := errors.Join(recordErr, err); err != nil {
		return fmt.Errorf("cannot tell whether a post-refresh hook has failed: %w", err)
	}
	for _, f := range failures {
		if events.Of(string(f.Path)) == events.PostRefresh && (!onlyFinished || slices.Contains(s.finishedHooks(l.Revision), f.Path)) {
			return hint.With(fmt.Errorf("%s has failed, so this node takes no rollout slot", f.Path),
				`fix the cause and run "hook-sync run post-refresh", or remove that hook`)
		}
	}
	if !onlyFinished && (l.Revision.Step == marking || l.Revision.Step == running) {
		return rollout.WaitError("waiting for a slot: the post-refresh hooks have to finish first")
	}
	return nil
}
