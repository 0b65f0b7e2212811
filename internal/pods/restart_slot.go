package pods

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/rollout"
)

// stillWaiting is the whole pass of a node that got no slot at the last one. Most
// nodes of a large cluster are in that state, so it sends at most two requests and
// lists no pods. It returns nil if the pass has to go on as usual.
func (r *restart) stillWaiting(ctx context.Context, workloads []*workload) error {
	memory := rollout.ReadMemory(r.local.Tracker.State)
	if memory.Waiting == "" || r.DryRun != RealRun {
		return nil
	}
	// A node with a pod down may hold a slot although it was refused, as under a
	// policy that is not valid. Only the usual pass renews that slot and gives it back.
	if slices.ContainsFunc(workloads, func(w *workload) bool { return w.waitsFor(time.Now()) != "" }) {
		return nil
	}
	left := r.targetsLeft()
	if len(left) == 0 && len(r.only) == 0 {
		return nil
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	member := r.newMember(memory.Node)
	refusal := errors.New(member.Memory.Waiting)
	if !member.Memory.BackingOff() {
		refusal = member.Check(ctx)
		if refusal == nil {
			return nil
		}
		r.remember(member, refusal)
	}
	r.result.Node, r.result.Slot = memory.Node, SlotWaiting
	for _, t := range left {
		t.Reason = refusal.Error()
		r.result.Pods = append(r.result.Pods, t.Outcome)
	}
	return mustWait(refusal)
}

// targetsLeft gives what the stored round has still to do, if this pass would work on it.
func (r *restart) targetsLeft() []Target {
	round, _ := ReadRound(r.local.Tracker.State) // The usual pass reports a round that it cannot read.
	if r.activation == nil || !r.onlyTargets || !round.BelongsTo(*r.activation) {
		return nil
	}
	return slices.DeleteFunc(round.Targets, func(t Target) bool { return !t.Remains() })
}

// remember stores why the node got no slot, or with nil that it does not wait for one.
func (r *restart) remember(member *rollout.Member, refusal error) {
	member.Remember(refusal)
	if err := member.Memory.Save(r.local.Tracker.State); err != nil {
		r.result.warn("%v", err)
	}
}

// findSlot reads the rollout policy, and makes a slot the first prerequisite if there
// is a limit. A node with no pod to remove and none to wait for cannot hold a slot, and asks nothing.
func (r *restart) findSlot(ctx context.Context, e *evictor) {
	if !r.followsReplacements || len(e.tasks) == 0 && len(r.replacements.workloads) == 0 {
		return
	}
	member := r.newMember(r.result.Node)
	limited := false
	err := retry(ctx, func() (err error) {
		limited, err = member.ReadPolicy(ctx)
		return err
	})
	if err == nil && !limited {
		return // A policy that cannot be read may be a limit, and the slot's check then says so.
	}
	r.slot = &restartSlot{
		member: member, replacements: r.replacements, onWait: e.explainWaiting,
		waits: !r.hasNextPass() && r.DryRun == RealRun,
	}
	e.gate.needs = slices.Insert(e.gate.needs, 0, prerequisite(r.slot))
}

// previewSlot says whether the node would get a slot. A dry run on the server has asked already.
func (r *restart) previewSlot(ctx context.Context) {
	if r.slot == nil || r.DryRun != ClientDryRun || !r.result.Changed {
		return
	}
	if err := r.slot.member.Check(ctx); err != nil {
		r.result.Slot, r.result.Changed = SlotWaiting, false
		if rollout.IsNormalWait(err) {
			r.result.Note = err.Error() // It is normal to wait for a slot.
		} else {
			r.result.warn("no pod would be restarted yet: %v", err)
		}
	}
}

// noteRefusal records whether this pass was refused a slot, and returns that refusal.
func (r *restart) noteRefusal() error {
	if r.slot == nil {
		if r.onlyTargets || len(r.only) > 0 {
			r.remember(r.newMember(r.result.Node), nil)
		}
		return nil
	}
	if r.slot.refusal != nil {
		r.result.Slot = SlotWaiting
	}
	r.remember(r.slot.member, r.slot.refusal)
	return mustWait(r.slot.refusal)
}

// releaseSlot looks at the pods once more, and gives the slot back if none is down.
// Another restart that shared the slot may have evicted one since the last look.
func (r *restart) releaseSlot(ctx context.Context, cache *podCache) error {
	if err := cache.reload(ctx, r.command); err != nil {
		return err
	}
	r.replacements.save(ctx)
	if r.replacements.look(nil) != "" {
		r.result.Slot = SlotHeld
		return nil
	}
	err := r.slot.release(ctx)
	if err == nil {
		r.result.Slot = SlotReleased
	}
	return err
}
