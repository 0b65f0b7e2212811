package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/hint"
)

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

// awaited tells which workloads --wait is about, and returns nil for all of them.
// A restart by hand waits only for its own.
func (r *restart) awaited(e *evictor) func(*workload) bool {
	if r.ifPending || e.rule == nil {
		return nil
	}
	return func(w *workload) bool {
		return slices.ContainsFunc(e.tasks, func(t *task) bool { return w.owns(t.pod) })
	}
}

// awaitReady waits for the replacements if --wait asks for that, or if there is a limit.
// If another pass will follow, this one waits only for a moment, unless --wait can still succeed.
func (r *restart) awaitReady(ctx context.Context, e *evictor) {
	limited := r.slot != nil && r.result.Changed
	if !r.wait && !limited {
		return
	}
	left, _ := remaining(e.outcomes)
	if r.hasNextPass() && (!r.wait || left > 0) {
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
			r.Progress(Progress{WaitingFor: "waiting: " + last})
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
	err := r.keepOrRelease(ctx, e)
	r.result.Replacements = unready(r.replacements.workloads, time.Now())
	if left, _ := remaining(e.outcomes); err != nil || left > 0 {
		return err // The pods that are left say more than their replacements.
	}
	if r.result.Slot == SlotHeld {
		return hint.Mark(ErrTryAgain, hint.With(fmt.Errorf("this node keeps its rollout slot: %s", r.replacements.look(nil)),
			`fix that pod, or let the rollout go on without it with "hook-sync rollout release %s"`, r.result.Node))
	}
	if what := r.replacements.look(r.awaited(e)); r.wait && what != "" {
		return hint.Mark(ErrTryAgain, errors.New(what))
	}
	return nil
}

// keepOrRelease renews the slot if a pod may be down, and otherwise gives it back.
// The workloads are forgotten only after that. So as long as the node may hold a
// slot, the next pass has a reason to look.
func (r *restart) keepOrRelease(ctx context.Context, e *evictor) (err error) {
	// An eviction may yet take effect if its reply never came, or the cache has not seen it.
	inDoubt := slices.ContainsFunc(e.tasks, func(t *task) bool {
		p := e.cache.latest(t.pod)
		return t.sent && p != nil && !p.terminating && (t.outcome.State == Waiting || t.outcome.State == Terminating)
	})
	held := false
	if r.slot != nil {
		if held, err = r.slot.renew(ctx); err != nil {
			return err
		}
	}
	if held && (inDoubt || r.replacements.look(nil) != "") {
		r.result.Slot = SlotHeld
		return nil
	}
	_, err = r.running.ifLast(ctx, func() error {
		if held {
			if err := r.releaseSlot(ctx, e.cache); err != nil || r.result.Slot == SlotHeld {
				return err
			}
		}
		if r.cordonLeft {
			return nil // The workloads give the next pass a reason to look, and to lift it.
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
