package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/sync"
)

// Reconcile runs one reconcile pass: the hooks, unless the snap runs them
// itself, and then the restart, unless that is a hook's job.
func Reconcile(ctx context.Context, o Options) (result events.Result, err error) {
	if !o.Settings.Machine().RunsOwnHooks() {
		result, err = o.pass(events.Reconcile).Run(ctx)
	}
	warnings, restartErr := restartWithoutHook(ctx, o.Settings, o.Progress)
	result.Notes = append(result.Notes, warnings...)
	if restartErr != nil {
		restartErr = fmt.Errorf("cannot finish the restart: %w", restartErr)
	}
	err = errors.Join(err, restartErr)
	if !restartContinues(o.Settings, result, err) {
		followUp(ctx, o.Settings)
	}
	return result, err
}

// restartContinues reports whether the marker is set after a pass, and something will
// act on it. Nothing does if the restart is switched off, or its hook is disabled.
func restartContinues(s *Node, result events.Result, err error) bool {
	if _, pending := s.Tracker().Pending(); !pending || s.RestartOff() != "" {
		return false
	}
	return s.Machine().SnapRestartsPods() || errors.Is(err, pods.ErrTryAgain) || s.RestartsWithoutHook() && RolloutWait(s) != "" ||
		slices.ContainsFunc(result.Runs, func(run events.Run) bool { return run.WaitsForRestart })
}

// followUpTimeout is the longest that a pass with no restart to do waits for the API server.
var followUpTimeout = kube.FixedTimeout(3 * time.Second)

// followUp looks at the replacements of a restart that has no further pass, so
// that its slot is renewed and given back.
func followUp(ctx context.Context, s *Node) {
	if s.ConfigErr != nil {
		return
	}
	o := s.RestartOptions()
	o.Timeout = followUpTimeout
	_, _ = pods.FollowUp(ctx, s.PodNode(), o) // The node's report tells what it found, and the next pass tries again.
}

// restartWithoutHook does a pending restart, unless that is the job of a hook.
func restartWithoutHook(ctx context.Context, s *Node, progress func(pods.Progress)) (warnings []string, err error) {
	if _, pending := s.Tracker().Pending(); !pending {
		return nil, nil
	}
	// The package may have been upgraded while the hooks ran, and list other paths.
	again, err := s.Again()
	s = &Node{again}
	if err != nil || !s.RestartsWithoutHook() || s.RestartOff() != "" {
		return nil, err
	}
	if s.Machine().RestartsForSnap() && isBeingOverwritten(ctx, s) {
		return nil, nil
	}
	o := s.RestartOptions()
	o.IfPending, o.Progress = true, progress
	result, err := pods.Restart(ctx, s.PodNode(), o)
	if result.Slot.Unfinished() && errors.Is(err, pods.ErrTryAgain) && RolloutWait(s) != "" {
		return result.Warnings, nil
	}
	return result.Warnings, err
}

// isBeingOverwritten reports whether the restart has to wait for a later pass.
// The snap's hook that sets the marker also switches a disabled restart hook back
// on, and until that is reversed the hook does not show what the operator wants.
func isBeingOverwritten(ctx context.Context, s *Node) bool {
	if s.Snap.Hooks().Running() != "" {
		return true
	}
	plan, err := s.PlanSync(ctx, nil)
	return err == nil && slices.ContainsFunc(plan.Items, func(item sync.Item) bool { return item.Restored })
}

// reconcile is the last step of a refresh. It runs the reconcile pass, and adds to
// the report what became of the restart.
func (j *job) reconcile(ctx context.Context) {
	if j.Strict {
		deadline := time.Now().Add(j.strictWait())
		j.collect(j.reconcileUntilRestarted(ctx, deadline))
		j.awaitReplacements(ctx, deadline)
	} else {
		j.collect(Reconcile(ctx, j.Options))
	}
	_, j.report.RestartPending = j.tracker.Pending()
	j.report.RestartWaiting = RolloutWait(j.Settings)
	if off := j.Settings.RestartOff(); j.report.RestartPending && off != "" {
		j.report.RestartOff = off
		j.note("%s", RestartOffNote(off))
	}
	// The restart may have run in a hook. What it did is in the round.
	round, err := pods.ReadRound(j.Settings.State)
	if err != nil || round == nil {
		return
	}
	for _, target := range round.Targets {
		known := slices.ContainsFunc(j.targetsBefore, func(t pods.Target) bool { return t.UID == target.UID && t.At.Equal(target.At) })
		if !known || target.Remains() && j.report.RestartPending {
			j.report.Pods = append(j.report.Pods, target.Outcome)
		}
		removedBefore := slices.ContainsFunc(j.targetsBefore, func(t pods.Target) bool { return t.UID == target.UID && t.Removed() })
		j.report.Changed = j.report.Changed || target.Removed() && !removedBefore
	}
}
