package pods

import (
	"context"
	"time"
)

// FollowUp looks at the replacements of earlier restarts, and removes no pod. It
// records which are Ready, and renews or gives back a slot that a restart by hand has
// left. It lifts the cordon of one that was killed. With o.Wait it waits for the
// replacements, and gives ErrTryAgain at the timeout. It opens no connection if there
// is no replacement to look at.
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
		return r.newCordon().preview(ctx, false)
	}
	e := &evictor{command: r.command, cache: cache}
	// The workloads are the only trace of a killed restart that had no marker. They
	// must not be forgotten while its cordon is there.
	if err := r.newCordon().release(ctx); err != nil {
		return err
	}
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
