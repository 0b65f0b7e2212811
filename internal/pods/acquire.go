package pods

import (
	"context"
	"errors"
	"slices"
	stdsync "sync"
)

// prerequisite is something that a restart must hold before it evicts a pod.
type prerequisite interface {
	// check fails if acquire would. It changes nothing.
	check(context.Context) error
	// acquire may have taken effect even if it fails, since a reply can be lost.
	acquire(context.Context) error
	// held reports whether acquire has succeeded, and that still counts.
	held(context.Context) bool
}

// errTaken is acquire's answer if another node took the slot first, and it is worth checking again.
var errTaken = errors.New("another node took the slot first")

// gate acquires the prerequisites just before the first eviction that the server
// would accept. If it did so sooner, a node whose pods a budget blocks would keep
// a slot from other nodes, and be cordoned and uncordoned at every pass.
type gate struct {
	needs []prerequisite
	// checkOnly opens the gate without acquiring anything, for a dry run.
	checkOnly bool

	mu stdsync.Mutex
	// checked counts the prerequisites that have passed their check.
	checked int
}

// enter returns nil if the caller may remove its pod. tryRemoval sends that removal
// as a dry run. If a prerequisite fails, enter stops the command through abort.
func (g *gate) enter(ctx context.Context, abort context.CancelCauseFunc, tryRemoval func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ctx.Err() == nil && slices.ContainsFunc(g.needs, func(need prerequisite) bool { return !need.held(ctx) }) {
		// A prerequisite that is denied must stop even the trial removals.
		for ; g.checked < len(g.needs); g.checked++ {
			if err := g.needs[g.checked].check(ctx); err != nil {
				abort(err)
				return err
			}
		}
		if g.checkOnly {
			return nil
		}
		if err := tryRemoval(); err != nil {
			return err
		}
		err := g.acquireAll(ctx)
		if !errors.Is(err, errTaken) {
			if err != nil {
				abort(err)
			}
			return err
		}
		g.checked = 0
	}
	return ctx.Err()
}

func (g *gate) acquireAll(ctx context.Context) error {
	for _, need := range g.needs {
		if err := need.acquire(ctx); err != nil {
			return err
		}
	}
	return nil
}
