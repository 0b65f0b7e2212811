package pods

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// cleanupTime is the time allowed for lifting the cordon and clearing the marker,
// even after the timeout or a signal.
const cleanupTime = 10 * time.Second

// RestartOptions are the options of Restart.
type RestartOptions struct {
	Options
	// IfPending restarts only the round's pods, and only while the marker is set.
	// It leaves a refused eviction to the next pass, and clears the marker at the end.
	IfPending bool
	// Cordon keeps new pods off the node meanwhile.
	Cordon bool
	// Stale restarts the pods that hold a stale mount, whatever its path.
	Stale bool
	// Only, if it is not nil, limits the restart to these pods. It is for the daemon,
	// so it leaves a refused eviction to the next call.
	Only []types.UID
	// Wait waits until the replacements are Ready, and gives ErrTryAgain at the timeout.
	Wait bool
}

// Restart restarts this node's pods that mount one of its host paths.
func Restart(ctx context.Context, local Node, o RestartOptions) (*Result, error) {
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		r := newRestart(c)
		r.ifPending, r.onlyTargets, r.wantsCordon = o.IfPending, o.IfPending, o.Cordon
		r.rule.anyStaleMount, r.only = o.Stale, o.Only
		r.followsReplacements, r.wait = true, o.Wait
		if o.IfPending && r.nothingPending() {
			return r.waitWithoutMarker(ctx)
		}
		// Even a restart by hand joins a pending round. Otherwise the next pass could
		// take its replacements for stale pods.
		return r.inRound(ctx, func() error {
			if o.IfPending && r.nothingPending() { // The pass that we waited for may have finished the round.
				return r.waitWithoutMarker(ctx)
			}
			return r.pass(ctx)
		})
	})
}

// Preview returns what Restart with IfPending would do in an activation, whether or
// not the marker is set. It writes nothing, and fails at once if the API server is down.
func Preview(ctx context.Context, local Node, o RestartOptions, activation revision.Activation) (*Result, error) {
	o.DryRun = ClientDryRun
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		r := newRestart(c)
		r.activation, r.onlyTargets, r.wantsCordon = &activation, true, o.Cordon
		r.rule.anyStaleMount = o.Stale
		r.followsReplacements = true
		if r.switchedOff() {
			return nil
		}
		return r.pass(ctx)
	})
}

// restart is one pass of a command that restarts pods.
type restart struct {
	*command
	rule restartRule
	// activation and round are nil outside a round.
	activation *revision.Activation
	round      *Round
	// onlyTargets limits the pass to the round's targets, if there is a round.
	onlyTargets                  bool
	ifPending, wantsCordon, wait bool
	only                         []types.UID

	// followsReplacements is unset for kill-host-pods outside a round, which no rollout limits.
	followsReplacements bool
	replacements        *replacements
	// running is shared by the restarts that may have a pod down.
	running sharedUse
	// slot is nil if the cluster has no limit.
	slot *restartSlot
	// cordonLeft is set if the cordon could not be lifted.
	cordonLeft bool
}

func newRestart(c *command) *restart {
	paths := newPathMatcher(c.local.HostPaths, c.local.Tracker.Snap, c.local.DefaultPaths...)
	paths.nextRevision = c.local.NextRevision
	return &restart{
		command: c, running: c.newSharedUse("restart"),
		rule: restartRule{paths: paths, mountsOf: newMountsOf(c.local)},
	}
}

// hasNextPass reports whether a runner will call again, so that this pass need not wait.
func (r *restart) hasNextPass() bool { return r.onlyTargets || r.only != nil }

// pass makes the plan, which changes nothing. Then it carries the plan out, or previews it.
func (r *restart) pass(ctx context.Context) error {
	workloads, err := readWorkloads(r.local.Tracker.State)
	if errors.Is(err, stored.ErrNewer) { // Any other error passes, since a restart by hand may have no access to the state folder.
		return err
	}
	if err := r.stillWaiting(ctx, workloads); err != nil {
		return err
	}
	if err := r.connectToNode(ctx); err != nil {
		return err
	}
	r.rule.self = r.self
	namespace := r.Namespace
	if r.activation != nil {
		namespace = "" // Selectors narrow the work, never the round.
	}
	cache, selected, err := r.load(ctx, namespace)
	if err != nil {
		return err
	}
	r.replacements = &replacements{state: r.local.Tracker.State, cache: cache, workloads: workloads}
	if err := r.joinRound(cache.pods); err != nil {
		return err
	}
	if r.only != nil {
		selected = r.narrowTo(r.only, selected, cache.pods)
	}
	r.warnOfPinned(selected)
	if !r.rule.anyStaleMount {
		r.warnOfNoMatch(selected)
	}
	e := &evictor{command: r.command, plan: newPlan(selected, r.rule.chooseWithFix, r.action()), cache: cache, retryRefused: !r.ifPending && r.only == nil}
	e.leaveStuck = r.rule.round != nil
	cordon := r.newCordon()
	if r.wantsCordon {
		e.gate.needs = append(e.gate.needs, cordon)
	}
	r.findSlot(ctx, e)
	if r.slot != nil && namespace != "" {
		// The slot also waits for the pods that other restarts have taken down.
		cache.query.Namespace = ""
		if err := cache.reload(ctx, r.command); err != nil {
			return err
		}
	}
	if r.DryRun != RealRun {
		return r.preview(ctx, e, cordon)
	}
	return r.carryOut(ctx, e, cordon)
}

func (r *restart) preview(ctx context.Context, e *evictor, cordon *restartCordon) error {
	r.warnOfSkew(ctx, e.plan)
	err := e.run(ctx, queuePerPod(e.tasks))
	r.previewSlot(ctx)
	return cmp.Or(err, cordon.preview(ctx, r.wantsCordon && r.result.Changed))
}

func (r *restart) carryOut(ctx context.Context, e *evictor, cordon *restartCordon) error {
	defer r.running.stop() // The daemon's next pass must not take this one for a restart that still runs.
	// The targets are saved before any of them is touched.
	if err := cmp.Or(r.saveRound(e.cache.pods), r.expectReplacements(ctx, e)); err != nil {
		return err
	}
	if r.round == nil || !r.round.resumed { // Once a round is enough, however long a budget blocks.
		r.warnOfSkew(ctx, e.plan)
	}
	queues := queuePerController(e.tasks, e.cache.pods, r.rule.round)
	if r.rule.anyStaleMount && r.rule.round == nil {
		for _, q := range queues {
			q.resume(r.replacements.workloads)
		}
	}
	stopRenewing := r.slot.keepRenewed(ctx)
	err := e.run(ctx, queues)

	// The cordon goes before the wait, since it keeps most replacements off the node.
	cleanup, cancel := cleanupContext(ctx)
	defer cancel()
	cordonErr := cordon.release(cleanup)
	r.cordonLeft = cordonErr != nil
	err = cmp.Or(err, cordonErr, r.saveRound(e.cache.pods))
	if err == nil {
		r.awaitReady(ctx, e)
	}
	stopRenewing()

	cleanup, cancel = cleanupContext(ctx)
	defer cancel()
	if err := cmp.Or(err, r.noteRefusal(), r.finishReplacements(cleanup, e)); err != nil || r.result.Slot == SlotHeld {
		return err
	}
	return r.finishRound(cleanup, e.cache.pods)
}

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
}
