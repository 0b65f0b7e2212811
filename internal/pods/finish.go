package pods

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
)

// This is the part of plan that is about what a restart holds: the slot, the cordon and
// the marker. Each is desired state, so a kill leaves nothing that needs code of its own.

// briefWait is how long a pass stays for a replacement, so that a quick one costs no further pass.
const briefWait = schedulingTime + time.Second

const errEarlierSlot = rollout.WaitError("waiting for a slot: the one of the last restart has to be given back first")

// cordonUse is how far a command has got with its cordon.
type cordonUse int

const (
	cordonUnchecked cordonUse = iota
	cordonChecked
	// cordonHeld is also the state after a request that failed, since its reply may have been lost.
	cordonHeld
	cordonLeft
)

func (pl *planner) needsCordon() bool { return pl.wantsCordon && pl.cordonUse != cordonHeld }
func (pl *planner) needsSlot() bool   { return pl.rollout.Limited && !pl.rollout.Holds }

func (pl *planner) roundKey() string {
	if pl.round == nil {
		return ""
	}
	return pl.round.Key
}

func (pl *planner) useSlot() { pl.record.Slot = &SlotUse{pl.roundKey()} }

// slotWait returns nil if the rollout and the hooks let a node evict, or take a slot.
func slotWait(state rollout.State, obstacles Obstacles) error {
	if !state.Limited {
		return nil
	}
	return cmp.Or(state.Err, obstacles.Hooks, state.Wait())
}

// mustWaitForSlot reports whether no pod may go now, and gives them all the reason.
func (pl *planner) mustWaitForSlot() bool {
	pl.noSlot = slotWait(pl.rollout, pl.obstacles)
	// A later round may use the slot only to mend what the earlier one has broken.
	if pl.noSlot == nil && pl.rollout.Limited && pl.rollout.Holds && pl.record.Slot.Round != pl.roundKey() {
		if health := pl.podHealth(); health.down == "" && !health.restarted || pl.hasStayedUp(health) {
			pl.noSlot = pl.waitAfterEarlierSlot()
		}
	}
	if pl.noSlot == nil {
		return false
	}
	for _, t := range pl.tasks {
		if t.outcome.State == Waiting {
			t.outcome.Reason = pl.noSlot.Error()
		}
	}
	pl.worthWaiting = pl.worthWaiting || rollout.IsNormalWait(pl.noSlot) && !pl.hasNextPass() && pl.DryRun == RealRun && !pl.ending
	return true
}

// waitAfterEarlierSlot is for a node that has to give its slot back before it takes another.
// A dry run does not wait for what passes by itself, so it asks about that other slot.
func (pl *planner) waitAfterEarlierSlot() error {
	if pl.DryRun == RealRun {
		return errEarlierSlot
	}
	released := pl.rollout
	released.Holds = false
	return released.Wait()
}

// needsRealRequest reports whether a pod has not yet had the one real request that it gets
// under a limit even if its trial is refused. Some operators restart a pod only when their
// webhook sees one (https://github.com/strimzi/drain-cleaner/issues/58).
func (pl *planner) needsRealRequest(t *task) bool {
	return pl.rollout.Limited && pl.DryRun == RealRun && !t.answer.refused && (!pl.hasNextPass() || !slices.Contains(pl.record.Refused, t.uid))
}

func (pl *planner) noteRefusals() {
	pl.record.Refused = slices.DeleteFunc(slices.Clone(pl.record.Refused), func(uid types.UID) bool { return pl.pods[uid] == nil })
	for _, t := range pl.tasks {
		if pl.rollout.Limited && t.answer.refused && !slices.Contains(pl.record.Refused, t.uid) {
			pl.record.Refused = append(pl.record.Refused, t.uid)
		}
	}
}

// adoptSlot takes on a slot that the record does not know of, as after the record was
// lost. Any pod with a host path that is down may then be down through us.
func (pl *planner) adoptSlot() {
	if !pl.rollout.Holds || pl.record.Slot != nil {
		return
	}
	pl.useSlot()
	for _, p := range pl.pods.sorted() {
		if len(p.hostPaths) > 0 && p.controller.kind != "" && !p.finished() && (!p.ready || p.terminating) {
			pl.expect(p, pl.owned[p.owner()])
		}
	}
	pl.followReplacements()
}

// finish lets go of whatever is not needed any more.
func (pl *planner) finish() {
	if pl.scope != noPods {
		pl.status.setWait(pl.node, pl.noSlot)
	}
	if pl.wait {
		// A restart by hand waits only for its own replacements.
		pl.awaits = pl.firstAwaited(func(o Owner) bool {
			return pl.hasNextPass() || slices.ContainsFunc(pl.selected, func(p *pod) bool { return p.owner() == o && pl.answers[p.uid].sent })
		})
	}
	if pl.DryRun != RealRun {
		return
	}
	// The cordon goes before any wait for replacements, since it keeps most of them off the node.
	cordoned := pl.cordonUse == cordonHeld || pl.cordon.owner == byRestart && pl.cordonUse != cordonLeft
	if cordoned && (!pl.wantsCordon || !pl.evicting) {
		pl.do(liftCordon)
	}
	if pl.cordon.owner != byRestart && !cordoned && !pl.plans(setCordon) {
		pl.record.Cordon = false
	}
	pl.keepOrReleaseSlot()
	pl.awaits = cmp.Or(pl.status.SlotHeldFor, pl.awaits)
	pl.stayForReplacements()
	if pl.evicting || pl.record.Slot != nil {
		return
	}
	pl.forgetReplaced()
	if pl.endsRound && pl.pending && !pl.markerDone && len(pl.openTargets) == 0 && pl.awaits == "" {
		pl.do(clearMarker)
	}
}

func (pl *planner) plans(v verb) bool {
	return slices.ContainsFunc(pl.actions, func(a action) bool { return a.verb == v })
}

// keepOrReleaseSlot gives the slot back once no pod may be evicted now, and those that
// we have asked to evict, or their replacements, have stayed up for the policy's minReady.
func (pl *planner) keepOrReleaseSlot() {
	if !pl.rollout.SlotsRead {
		if pl.record.Slot != nil && pl.rollout.Err != nil {
			pl.status.SlotHeldFor = pl.rollout.Err.Error()
		}
		return
	}
	pl.status.SlotHeldFor, pl.status.Steady, pl.status.Crashed = "", Steady{}, ""
	if !pl.rollout.Holds {
		if !pl.plans(takeSlot) {
			pl.record.Slot = nil
		}
		return
	}
	health := pl.podHealth()
	pl.status.Crashed = health.crashed
	if health.down == "" {
		pl.status.Steady = pl.last.Steady.at(health.fingerprint, pl.now)
	}
	// An eviction whose reply never came may yet take effect.
	inDoubt := slices.ContainsFunc(pl.tasks, func(t *task) bool { return t.answer.sent && t.answer.isOpen() })
	switch minReady := report.Duration(pl.rollout.Policy.MinReady); {
	case health.down != "":
		pl.status.SlotHeldFor = health.down
	case pl.evicting || inDoubt:
		pl.status.SlotHeldFor = "its pods are being evicted"
	case pl.hasStayedUp(health):
		pl.needsNewList = true
		pl.do(releaseSlot)
	case health.crashed != "":
		pl.status.SlotHeldFor = "replacement " + health.crashed + " has restarted a container, and has to stay up for " + minReady
	default:
		pl.status.SlotHeldFor = "its pods have to stay up for " + minReady
	}
}

// stayForReplacements decides whether the command waits for what keeps the restart from
// being complete, and tells the cluster what that is.
func (pl *planner) stayForReplacements() {
	left, _ := remaining(pl.outcomes)
	staysToTheEnd := !pl.hasNextPass() && (pl.wait || len(pl.answers) > 0) || pl.wait && left == 0
	justNow := func(d time.Duration) bool {
		return slices.ContainsFunc(pl.status.Awaited, func(a Awaited) bool { return pl.now.Sub(a.GoneAt) < d })
	}
	if pl.awaits != "" && !pl.ending && (staysToTheEnd || pl.changed && justNow(briefWait)) {
		pl.worthWaiting = true
	}
	// Every node writes to the same ConfigMap, so what passes at once is not worth a write.
	lasts := !pl.worthWaiting || !pl.evicting && !justNow(briefWait)
	if pl.rollout.Holds && len(pl.actions) == 0 && lasts && pl.status.SlotHeldFor != pl.rollout.WaitingFor {
		pl.do(reportSlot)
	}
}
