package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// tidyTime is what lifting the cordon and clearing the marker get, even after
// the timeout or a signal.
const tidyTime = 10 * time.Second

// RestartOptions are the options of Restart.
type RestartOptions struct {
	Options
	// IfPending restarts only the round's pods, and only while the marker is set.
	IfPending bool
	// Cordon keeps new pods off the node meanwhile.
	Cordon bool
}

// Restart restarts this node's pods that mount one of the settings' host paths.
func Restart(ctx context.Context, local Node, o RestartOptions) (*Result, error) {
	return run(ctx, local, o.Options, func(ctx context.Context, s *session) error {
		r := newRestart(s)
		r.ifPending, r.onlyStale, r.wantsCordon = o.IfPending, o.IfPending, o.Cordon
		if o.IfPending && r.idle() {
			return nil
		}
		// Even a restart by hand joins a pending round, or the next pass could
		// take its replacements for stale.
		return r.inRound(ctx, func() error {
			if o.IfPending && r.idle() { // The pass that we waited for may have finished the round.
				return nil
			}
			return r.pass(ctx)
		})
	})
}

// Preview returns what Restart with IfPending would do in an activation, whether or
// not the marker is set. It writes nothing, and fails at once if the API server is down.
func Preview(ctx context.Context, local Node, o RestartOptions, activation revision.Activation) (*Result, error) {
	o.DryRun = ClientDryRun
	return run(ctx, local, o.Options, func(ctx context.Context, s *session) error {
		r := newRestart(s)
		r.activation, r.onlyStale, r.wantsCordon = &activation, true, o.Cordon
		if r.switchedOff() {
			return nil
		}
		return r.pass(ctx)
	})
}

// restart is one pass of a command that restarts pods.
type restart struct {
	*session
	tracker revision.Tracker
	// rule picks this command's pods.
	rule restartRule
	// activation is nil outside a round.
	activation *revision.Activation
	// onlyStale limits the pass to the round's targets, if there is a round.
	onlyStale bool
	// ifPending leaves a refused eviction to the next pass, and clears the marker.
	ifPending   bool
	wantsCordon bool
}

func newRestart(s *session) *restart {
	tracker := s.local.Tracker
	tracker.Waiting = s.Waiting
	return &restart{
		session: s, tracker: tracker,
		rule: restartRule{paths: newPathMatcher(s.local.HostPaths, s.local.Tracker.Snap)},
	}
}

func (r *restart) idle() bool {
	if _, pending := r.tracker.Pending(); !pending {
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
	if _, pending := r.tracker.Pending(); !pending {
		return work()
	}
	r.result.Marker = MarkerKept
	if r.DryRun == RealRun {
		release, err := stored.Lock{State: r.local.Tracker.State, Name: "round", Wait: r.Timeout, Waiting: r.Waiting}.Take(ctx)
		if err != nil {
			return mayPass(err)
		}
		defer release()
	}
	activation, err := r.tracker.Activation()
	if err != nil {
		return mayPass(err)
	}
	r.activation = &activation
	return work()
}

func mayPass(err error) error {
	if errors.Is(err, stored.ErrBusy) || errors.Is(err, revision.ErrSuperseded) {
		return tryAgainError{err}
	}
	return err
}

func (r *restart) pass(ctx context.Context) error {
	if err := r.connectToNode(ctx); err != nil {
		return err
	}
	r.rule.self = r.self
	namespace := r.Namespace
	if r.activation != nil {
		namespace = "" // Selectors narrow the work, never the round.
	}
	view, selected, err := r.survey(ctx, namespace)
	if err != nil {
		return err
	}
	round, err := r.joinRound(view.pods)
	if err != nil {
		return err
	}
	r.warnOfPinned(selected)

	e := &engine{session: r.session, judge: r.rule.judge, view: view, patient: !r.ifPending}
	if r.wantsCordon {
		e.cordon = &cordonGate{session: r.session}
	}
	e.plan(selected)
	if len(e.tasks) > 0 {
		r.warnOfSkew(ctx, round)
	}
	err = e.act(ctx, byController(e.tasks, view.pods, r.rule.round))

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTime)
	defer cancel()
	if liftErr := r.liftCordon(ctx, e); liftErr != nil {
		r.result.Warnings = append(r.result.Warnings, `the node may still be cordoned: the next restart or "hook-sync node uncordon" lifts that`)
		err = cmp.Or(err, liftErr)
	}
	if round == nil || r.DryRun != RealRun {
		return err
	}
	round.record(r.result.Pods)
	round.settle(view.pods)
	if err = cmp.Or(err, round.save(r.local.Tracker.State)); err != nil {
		return err
	}
	return r.closeRound(ctx, round, view.pods)
}

// roundRule picks the round's targets, whichever command begins it.
func (r *restart) roundRule(round *Round) restartRule {
	return restartRule{self: r.self, paths: r.rule.paths, round: round}
}

// joinRound saves the targets before any is touched. Outside a round it gives nil.
func (r *restart) joinRound(present podSet) (*Round, error) {
	if r.activation == nil {
		return nil, nil
	}
	round, err := r.openRound(*r.activation)
	if err != nil {
		return nil, err
	}
	// A restart by hand may have other host paths, so it picks no work for the round.
	action, filters := Skip, []filter{r.roundRule(round).judge}
	if r.onlyStale {
		r.rule.round = round
		action, filters = r.action(), append(filters, r.rule.judge)
	}
	round.settle(present)
	round.admit(present.sorted(), action, filters...)
	if r.DryRun != RealRun {
		return round, nil
	}
	return round, round.save(r.local.Tracker.State)
}

func (r *restart) warnOfPinned(pods []*pod) {
	for _, p := range pods {
		if r.rule.paths == nil || p.finished() {
			continue
		}
		if mount := r.rule.paths.pinned(p); mount != "" {
			r.result.Warnings = append(r.result.Warnings, fmt.Sprintf(
				"pod %s mounts %s, which is pinned to an old revision: a restart would not help, so mount it through \"current\"", p, mount))
		}
	}
}

// warnOfSkew asks once a round, not at every pass while a budget blocks.
func (r *restart) warnOfSkew(ctx context.Context, round *Round) {
	if resumed := round != nil && round.resumed; r.node != nil && (!resumed || r.DryRun != RealRun) {
		r.result.Warnings = append(r.result.Warnings, kube.SkewWarnings(ctx, r.client.Credentials, r.node.Status.NodeInfo.KubeletVersion)...)
	}
}

// liftCordon lifts this pass's cordon, or one that a killed pass left.
func (r *restart) liftCordon(ctx context.Context, e *engine) error {
	wouldRemove := slices.ContainsFunc(e.tasks, func(t *task) bool { return t.outcome.State == Planned && !t.pod.terminating })
	if r.DryRun != RealRun && r.wantsCordon && wouldRemove && r.node != nil {
		r.result.Cordon, r.result.WouldCordon = CordonLifted, true
		if h := holderOf(r.node); h != nobody && h != byRestart {
			r.result.Cordon, r.result.WouldCordon = CordonKept, false
		}
		return nil
	}
	if e.cordon != nil && e.cordon.used || r.node != nil && holderOf(r.node) == byRestart {
		return r.lift(ctx, byRestart)
	}
	return nil
}

// closeRound clears the marker once no target needs a restart any more.
func (r *restart) closeRound(ctx context.Context, round *Round, present podSet) error {
	if !r.onlyStale {
		return nil
	}
	rule := r.roundRule(round)
	if r.ifPending && !slices.ContainsFunc(round.Targets, func(t Target) bool {
		return present[t.UID] != nil && rule.judge(present[t.UID]).remove
	}) {
		cleared, err := r.tracker.ClearMarker(ctx, *r.activation)
		if cleared {
			r.result.Marker = MarkerRemoved
		}
		if cleared || err != nil {
			return mayPass(err)
		}
	}
	// The caller of kill-host-pods removes the marker if we succeed.
	if now, err := r.tracker.Activation(); err != nil || now.Key != r.activation.Key {
		return mayPass(cmp.Or(err, revision.ErrSuperseded))
	}
	return nil
}
