package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// strictPause is the time between two reconcile passes while a strict refresh waits.
const strictPause = 2 * time.Second

// passResult is what one reconcile pass did.
type passResult struct {
	events.Result
	// continues is set if the marker is still set, and something will act on it. Nothing
	// does if the restart is switched off, or its hook is disabled.
	continues bool
	// busy is set if another process was in the middle of a pass.
	busy bool
}

// reconcile runs one pass: the hooks, unless the snap runs them itself, and then the
// restart, unless that is a hook's job.
func reconcile(ctx context.Context, o Options) (r passResult, err error) {
	s := o.Settings
	if !s.Machine().RunsOwnHooks() {
		r.Result, err = o.pass(events.Reconcile).Run(ctx)
	}
	if errors.Is(err, stored.ErrBusy) {
		// The other pass runs the same hooks, and may be waiting for pods. That is no failure.
		return passResult{continues: true, busy: true}, hint.Mark(pods.ErrTryAgain, err)
	}
	r.continues = slices.ContainsFunc(r.Runs, func(run events.Run) bool { return run.WaitsForRestart })
	if s.isPending() {
		err = errors.Join(err, r.restart(ctx, o))
	}
	// This gives back the slot and the cordon of a restart that has no further pass.
	if r.continues = r.continues && s.isPending(); !r.continues {
		r.Notes = append(r.Notes, s.followUp(ctx)...)
	}
	return r, err
}

// followUp looks after what earlier restarts have left.
func (s *Node) followUp(ctx context.Context) (warnings []string) {
	if s.ConfigErr != nil {
		return nil
	}
	restart := s.RestartOptions()
	restart.Timeout = queryTimeout
	result, _, _ := pods.FollowUp(ctx, s.PodNode(), restart) // The node's report tells what it found, and the next pass tries again.
	return result.Warnings
}

// restart does a pending restart, if that is hook-sync's own duty.
func (r *passResult) restart(ctx context.Context, o Options) error {
	// The package may have been upgraded while the hooks ran, and list other paths.
	again, err := o.Settings.Again()
	if err != nil {
		return err
	}
	s := &Node{Settings: again, cache: o.Settings.cache}
	switch d := s.duty(ctx, nil); {
	case d.by == status.BySnap || d.by == status.ByEditedHook:
		// That hook knows nothing of our slot or our cordon, and may never remove the marker.
		r.continues, r.Notes = true, append(r.Notes, s.followUp(ctx)...)
		return nil
	case d.off != "" || d.by != status.ByHookSync:
		r.continues = r.continues && d.off == ""
		return nil
	case s.Machine().RunsOwnHooks() && s.Snap.Hooks().Running() != "":
		r.continues = true // The snap's hook that has set the marker may still be changing its files.
		return nil
	}
	restart := s.RestartOptions()
	restart.IfPending, restart.Progress = true, o.Progress
	result, err := pods.Restart(ctx, s.unaskedPodNode(), restart)
	r.Notes, r.continues = append(r.Notes, result.Warnings...), err == nil || errors.Is(err, pods.ErrTryAgain)
	if err == nil || r.continues && result.Slot.Unfinished() && s.RolloutWait(ctx) != "" {
		return nil
	}
	return fmt.Errorf("cannot finish the restart: %w", err)
}

// strictWait is how long a strict refresh waits for the restart.
func (o Options) strictWait() time.Duration {
	return cmp.Or(o.HookTimeout, o.Settings.Restart.Timeout)
}

// reconcile is the last step of a refresh. A strict one repeats the pass, as the daemon
// would, until the restart is done. It does not call the restart directly, because the
// operator may have edited its hook.
func (j *job) reconcile(ctx context.Context) {
	deadline := time.Now().Add(j.strictWait())
	r, err := reconcile(ctx, j.Options)
	for j.Strict && r.continues && time.Until(deadline) >= strictPause {
		snapshot, _ := j.Settings.Snapshot(ctx)
		// If the restart could not even list its pods, the API server is down. Like
		// "pods restart --wait", we say so at once.
		if tried := err != nil || len(r.Runs) > 0; tried && !r.busy && !snapshot.Restart.Begun {
			break
		}
		if j.Progress != nil {
			j.Progress(pods.Progress{WaitingFor: cmp.Or(snapshot.Restart.Waiting(time.Now()), "waiting for the restart to finish")})
		}
		if !sleep(ctx, strictPause) {
			break
		}
		r, err = reconcile(ctx, j.Options)
	}
	j.collect(r.Result, err)
	if !j.Strict || j.Settings.ConfigErr != nil {
		return
	}
	// Past the deadline, the replacements still get one look.
	j.report.tryAgain = j.report.tryAgain || r.continues
	o := j.Settings.RestartOptions()
	o.Wait, o.Timeout, o.Progress = !j.report.tryAgain, max(time.Until(deadline), queryTimeout), j.Progress
	result, _, err := pods.FollowUp(ctx, j.Settings.PodNode(), o)
	j.report.Replacements, j.report.Notes = result.Replacements, append(j.report.Notes, result.Warnings...)
	if !r.continues {
		j.report.fail(err)
	}
}

// describeRestart adds to the report what the status says, since the restart may have run in a hook.
func (j *job) describeRestart(ctx context.Context) {
	snapshot, _ := j.Settings.Snapshot(ctx) // The refresh has reported what cannot be read.
	if snapshot.Restart.By == status.ByOperator {
		snapshot, _ = j.Settings.LiveSnapshot(ctx)
	}
	r, restart := j.report, snapshot.Restart
	r.setRestart(restart)
	r.RestartWaiting, r.Uncordoned = restart.Waiting(time.Now()), j.isDuring(restart.Uncordoned)
	for _, t := range restart.Targets {
		if j.isDuring(t.At) || t.Remains() && restart.Begun && !j.SkipReconcile {
			r.Pods = append(r.Pods, t.Outcome)
		}
		r.Changed = r.Changed || j.isDuring(t.RemovedAt)
	}
}

// isDuring reports whether something happened during this refresh.
func (j *job) isDuring(at time.Time) bool { return at.After(j.began) && !at.After(time.Now()) }
