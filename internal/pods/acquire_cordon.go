package pods

import "context"

// restartCordon is the prerequisite of a restart with --cordon.
type restartCordon struct {
	*command
	use sharedUse
	// tried is set once the cordon may be in place.
	tried bool
}

func (c *command) newCordon() *restartCordon {
	return &restartCordon{command: c, use: c.newSharedUse("cordon")}
}

func (c *restartCordon) check(ctx context.Context) error {
	_, err := c.cordon(ctx, ServerDryRun, byRestart)
	return err
}

func (c *restartCordon) acquire(ctx context.Context) (err error) {
	if err := c.use.join(ctx); err != nil {
		return err
	}
	c.tried = true
	c.result.Cordon, err = c.cordon(ctx, RealRun, byRestart)
	return err
}

func (c *restartCordon) held(context.Context) bool { return c.result.Cordon != "" }

// release lifts this pass's cordon, or one that a killed pass left behind. It
// leaves a cordon in place that another restart still relies on.
func (c *restartCordon) release(ctx context.Context) error {
	if !c.tried && (c.node == nil || !CordonedByRestart(c.node)) {
		return nil
	}
	last, err := c.use.ifLast(ctx, func() error { return c.lift(ctx) })
	if !last {
		c.result.Cordon = CordonKept
	}
	if err != nil {
		c.result.warn(`the node may still be cordoned: the next restart or "hook-sync node uncordon" uncordons it`)
	}
	return err
}

func (c *restartCordon) lift(ctx context.Context) error {
	return c.uncordon(ctx, func(had cordon) cordon { return had.withoutRestart(c.local.stateOnHost()) })
}

// preview reports what acquire, if it would be called, and release together would do.
func (c *restartCordon) preview(ctx context.Context, wouldAcquire bool) error {
	if c.node == nil || !wouldAcquire && !CordonedByRestart(c.node) {
		return nil
	}
	state := c.local.stateOnHost()
	switch {
	case c.use.lock.InUse() || cordonOf(c.node).with(byRestart, state).withoutRestart(state).owner != nobody:
		c.result.Cordon = CordonKept
	case wouldAcquire:
		c.result.Cordon, c.result.WouldCordon = CordonLifted, true
	default:
		return c.lift(ctx)
	}
	return nil
}
