package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// FollowUp looks at the replacements of earlier restarts, and removes no pod. It
// records which are Ready, and renews or gives back a slot that a restart by hand has
// left. With o.Wait it waits for them, and gives ErrTryAgain at the timeout. It opens
// no connection if there is no replacement to look at.
func FollowUp(ctx context.Context, local Node, o RestartOptions) (*Result, error) {
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		r := newRestart(c)
		r.followsReplacements, r.wait = true, o.Wait
		return r.followUp(ctx)
	})
}

func (r *restart) followUp(ctx context.Context) error {
	workloads, err := readWorkloads(r.local.Tracker.State)
	if err != nil || len(workloads) == 0 {
		return err
	}
	if err := r.connectToNode(ctx); err != nil {
		return err
	}
	cache, _, err := r.load(ctx, "")
	if err != nil {
		return err
	}
	r.replacements = &replacements{state: r.local.Tracker.State, cache: cache, workloads: workloads}
	if r.DryRun != RealRun {
		r.replacements.look(nil)
		r.result.Replacements = unready(workloads, time.Now())
		return nil
	}
	e := &evictor{command: r.command, cache: cache}
	r.findSlot(ctx, e)
	stop := r.slot.keepRenewed(ctx)
	r.awaitReady(ctx, e)
	stop()
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	return r.finishReplacements(ctx, e)
}

// waitWithoutMarker serves --wait after another pass has finished the round.
func (r *restart) waitWithoutMarker(ctx context.Context) error {
	if !r.wait || r.result.Marker != MarkerAbsent {
		return nil
	}
	return r.followUp(ctx)
}

func (r *restart) loadReplacements(cache *podCache) (err error) {
	r.replacements = &replacements{state: r.local.Tracker.State, cache: cache}
	r.replacements.workloads, err = readWorkloads(r.local.Tracker.State)
	if errors.Is(err, stored.ErrNewer) {
		return err
	}
	return nil // A restart by hand may have no access to the state folder.
}

// expectReplacements stores the plan's workloads before any pod is touched. That
// must succeed if there is a limit, or the slot could be given back too early.
func (r *restart) expectReplacements(ctx context.Context, e *evictor) error {
	if !r.followsReplacements || len(e.tasks) == 0 {
		return nil
	}
	if err := r.running.join(ctx); err != nil {
		return err
	}
	err := r.replacements.update(ctx, func(known []*workload) []*workload { return withTasks(known, e.tasks, e.cache.pods) })
	if r.slot == nil {
		return nil
	}
	return err
}

// awaited tells which workloads --wait is about. A restart by hand answers only for its own.
func (r *restart) awaited(e *evictor) func(*workload) bool {
	if r.ifPending || e.rule == nil {
		return nil
	}
	return func(w *workload) bool {
		return slices.ContainsFunc(e.tasks, func(t *task) bool { return w.owns(t.pod) })
	}
}

// awaitReady waits for the replacements if --wait asks for that, or if there is a limit.
// A pass of a round then waits only for a moment, since the next pass carries on.
func (r *restart) awaitReady(ctx context.Context, e *evictor) {
	limited := r.slot != nil && r.result.Changed
	if !r.wait && !limited {
		return
	}
	if left, _ := remaining(e.outcomes); r.onlyTargets && (!r.wait || left > 0) || r.local.Cluster.Unattended && !r.wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, schedulingTime+time.Second)
		defer cancel()
	}
	defer inBackground(ctx, func(ctx context.Context) {
		_ = e.cache.follow(ctx, r.command) // If the server fails, the wait runs out.
	})()
	last := "nothing yet"
	for tick := 1; ; tick++ {
		if r.replacements.look(r.awaited(e)) != last {
			r.replacements.save(ctx)
		}
		last = r.replacements.look(r.awaited(e))
		if last == "" || !sleep(ctx, 100*time.Millisecond) {
			return
		}
		if r.Progress != nil && tick%10 == 0 {
			r.Progress(Progress{WaitingFor: last})
		}
	}
}

// finishReplacements stores what became of the replacements, and gives the slot back
// if they are all Ready. Its error says why the restart is not complete.
func (r *restart) finishReplacements(ctx context.Context, e *evictor) error {
	if !r.followsReplacements || len(r.replacements.workloads) == 0 {
		return nil
	}
	r.replacements.save(ctx)
	r.result.Replacements = unready(r.replacements.workloads, time.Now())
	waitsFor := r.replacements.look(nil)
	err := r.keepOrRelease(ctx, e, waitsFor != "")
	if left, _ := remaining(e.outcomes); err != nil || left > 0 {
		return err // The pods that are left say more than their replacements.
	}
	if r.result.Slot == SlotHeld {
		return tryAgainError{hint.With(fmt.Errorf("this node keeps its rollout slot: %s", waitsFor),
			"fix that pod, or let the rollout go on without it: hook-sync rollout release %s", r.result.Node)}
	}
	if what := r.replacements.look(r.awaited(e)); r.wait && what != "" {
		return tryAgainError{errors.New(what)}
	}
	return nil
}

// keepOrRelease renews the slot if a pod may be down, and otherwise gives it back.
// The workloads are forgotten only after that. So as long as the node may hold a
// slot, the next pass has a reason to look.
func (r *restart) keepOrRelease(ctx context.Context, e *evictor, podIsDown bool) error {
	// An eviction may yet take effect if its reply never came, or the cache has not seen it.
	inDoubt := slices.ContainsFunc(e.tasks, func(t *task) bool {
		p := e.cache.latest(t.pod)
		return t.sent && p != nil && !p.terminating && (t.outcome.State == Waiting || t.outcome.State == Terminating)
	})
	if r.slot != nil && (podIsDown || inDoubt) {
		held, err := r.slot.renew(ctx)
		if held {
			r.result.Slot = SlotHeld
		}
		if held || err != nil {
			return err
		}
	}
	_, err := r.running.ifLast(ctx, func() error {
		if r.slot != nil {
			released, err := r.slot.release(ctx)
			if err != nil {
				return err
			} else if released {
				r.result.Slot = SlotReleased
			}
		}
		// While a round has pods left, its next pass would only store the same workloads again.
		if left, _ := remaining(e.outcomes); left == 0 || r.round == nil && !inDoubt {
			_ = r.replacements.update(ctx, withoutFinished) // A list that cannot be stored holds no slot.
		}
		return nil
	})
	return err
}

// withoutFinished drops the workloads that there is no more reason to look at.
func withoutFinished(workloads []*workload) []*workload {
	now := time.Now()
	return slices.DeleteFunc(workloads, func(w *workload) bool {
		return w.waitsFor(now) == "" || w.State == replacementMissing && now.Sub(w.Since) > forgetAfter
	})
}
