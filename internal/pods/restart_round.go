package pods

import (
	"cmp"
	"context"
	"slices"

	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// nothingPending reports whether the marker is absent or the restart is switched
// off, and says so in the result.
func (r *restart) nothingPending() bool {
	if _, pending := r.local.Tracker.Pending(); !pending {
		r.result.Marker, r.result.Note = MarkerAbsent, "no restart is pending"
		return true
	}
	r.result.Marker = MarkerKept
	return r.switchedOff()
}

func (r *restart) switchedOff() bool {
	why := r.local.RestartOff()
	if why != "" {
		r.result.Note = "the restart is switched off: " + why
	}
	return why != ""
}

// inRound calls work. If the marker is set, it first takes the round's lock and finds the activation.
func (r *restart) inRound(ctx context.Context, work func() error) error {
	if _, pending := r.local.Tracker.Pending(); !pending {
		return work()
	}
	r.result.Marker = MarkerKept
	if r.DryRun == RealRun {
		release, err := stored.Lock{State: r.local.Tracker.State, Name: "round", Wait: r.Timeout, Waiting: r.Waiting}.Take(ctx)
		if err != nil {
			return markTemporary(err)
		}
		defer release()
	}
	activation, err := r.local.Tracker.Activation()
	if err != nil {
		return markTemporary(err)
	}
	r.activation = &activation
	return work()
}

// roundRule chooses the round's targets, whichever command begins the round.
func (r *restart) roundRule() rule {
	return restartRule{self: r.self, paths: r.rule.paths, round: r.round, mountsOf: r.rule.mountsOf, anyStaleMount: r.rule.anyStaleMount}.choose
}

// joinRound opens the round, if there is one, and adds the stale pods to it in memory.
func (r *restart) joinRound(present podSet) (err error) {
	if r.activation == nil {
		return nil
	}
	if r.round, err = r.openRound(*r.activation); err != nil {
		return err
	}
	// A restart by hand may have other host paths, so it gives the round no work.
	action, rules := Skip, []rule{r.roundRule()}
	if r.onlyTargets {
		r.rule.round = r.round
		action, rules = r.action(), append(rules, r.rule.choose)
	}
	pods := present.sorted()
	r.round.markGone(present)
	r.round.noteExisting(pods)
	r.round.addTargets(pods, action, rules...)
	if r.onlyTargets {
		unrelated := func(p *pod) bool { return r.rule.choose(p) == choice{} }
		r.result.Warnings = append(r.result.Warnings, clockWarnings(r.round, slices.DeleteFunc(pods, unrelated), r.client.ServerTime())...)
	}
	return nil
}

// saveRound stores the round, if there is one, with the outcomes so far.
func (r *restart) saveRound(present podSet) error {
	if r.round == nil {
		return nil
	}
	r.round.record(r.result.Pods)
	r.round.markGone(present)
	return r.round.save(r.local.Tracker.State)
}

// finishRound clears the marker once no target needs a restart any more.
func (r *restart) finishRound(ctx context.Context, present podSet) error {
	if r.round == nil || !r.onlyTargets {
		return nil
	}
	choose := r.roundRule()
	needsRestart := func(t Target) bool { return present[t.UID] != nil && choose(present[t.UID]).remove }
	if r.ifPending && !slices.ContainsFunc(r.round.Targets, needsRestart) {
		cleared, err := r.local.Tracker.ClearMarker(ctx, *r.activation)
		if cleared {
			r.result.Marker = MarkerRemoved
		}
		if cleared || err != nil {
			return markTemporary(err)
		}
	}
	// The caller of kill-host-pods removes the marker if we succeed. So we must fail
	// if a later revision needs that marker.
	if now, err := r.local.Tracker.Activation(); err != nil || now.Key != r.activation.Key {
		return markTemporary(cmp.Or(err, revision.ErrSuperseded))
	}
	return nil
}
