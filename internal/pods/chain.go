package pods

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// landingTime is how long a replacement has to appear on this node before it
// is taken to have gone to another.
const landingTime = 3 * time.Second

// stuckAfter is how long a terminating pod that is no task holds its siblings back.
const stuckAfter = 10 * time.Minute

// chain is the pods of one controller, which go one after another.
type chain struct {
	tasks []*task
	// paced is unset for a task that need not wait for its siblings.
	paced bool
	// old holds the controller's pods that are no replacements.
	old map[types.UID]bool
	// gone counts the controller's pods that have gone, the last at lastGone.
	gone     int
	lastGone time.Time
}

// apart makes each task a chain of its own.
func apart(tasks []*task) []*chain {
	chains := make([]*chain, len(tasks))
	for i := range tasks {
		chains[i] = &chain{tasks: tasks[i : i+1 : i+1]}
	}
	return chains
}

// byController chains the tasks. With a round, each chain carries on where an earlier pass left it.
func byController(tasks []*task, present podSet, round *Round) []*chain {
	var chains []*chain
	known := map[string]*chain{}
	for _, t := range tasks {
		key := t.pod.namespace + "/" + t.pod.controller.key()
		c := known[key]
		if c == nil || t.pod.controller.kind == "" {
			c = &chain{paced: true, old: map[types.UID]bool{t.pod.uid: true}}
			for uid, p := range present {
				if p.siblingOf(t.pod) {
					c.old[uid] = round == nil || round.target(uid) != nil || slices.Contains(round.Siblings, uid)
				}
			}
			if round != nil {
				c.gone, c.lastGone = round.goneOf(t.pod, present)
			}
			known[key], chains = c, append(chains, c)
		}
		c.tasks = append(c.tasks, t)
	}
	for _, c := range chains {
		slices.SortStableFunc(c.tasks, func(a, b *task) int { return urgency(b.pod) - urgency(a.pod) })
	}
	return chains
}

// urgency puts first the pods whose loss costs nothing. Replacing one that is
// not Ready may also be what makes room in the budget for the others.
func urgency(p *pod) int {
	switch {
	case p.terminating:
		return 2
	case !p.ready:
		return 1
	}
	return 0
}

func (e *engine) runChain(ctx context.Context, c *chain) {
	for lap := 1; ; lap++ {
		c.tasks = e.runLap(ctx, c)
		if len(c.tasks) == 0 || !e.patient || !pause(ctx, min(time.Duration(lap)*time.Second/2, 5*time.Second)) {
			return
		}
	}
}

// runLap gives each task one turn, and returns those that deserve another.
func (e *engine) runLap(ctx context.Context, c *chain) (again []*task) {
	for i, t := range c.tasks {
		rest := c.tasks[i:]
		if c.paced && !t.pod.terminating && (!e.awaitLeavers(ctx, c, rest) || !e.awaitReplacements(ctx, c, rest)) {
			return nil
		}
		switch e.takeTurn(ctx, t) {
		case turnGone:
			c.gone, c.lastGone = c.gone+1, time.Now()
		case turnRefused:
			again = append(again, t)
		case turnOpen:
			// The pod may be on its way out, so no other of its controller may follow.
			e.holdBack(rest[1:], t.pod.name+" to go")
			return slices.Concat(rest, again)
		case turnOver:
		}
	}
	return again
}

func (e *engine) holdBack(tasks []*task, what string) {
	for _, t := range tasks {
		e.set(t, Waiting, "waits for "+what)
	}
}

// leaving reports whether a pod is worth waiting for until it is gone. One that
// was not evicted and has a finalizer may be meant to stay.
func leaving(p *pod, now time.Time) bool {
	return p.terminating && (p.evicted || len(p.finalizers) == 0) && now.Sub(p.deletedAt) < stuckAfter
}

// awaitLeavers holds the rest of a chain back while a sibling that someone else
// removed is on its way out: that may have been us, before a kill or in the
// last round. It reports false if time ran out.
func (e *engine) awaitLeavers(ctx context.Context, c *chain, rest []*task) bool {
	awaited := map[types.UID]bool{}
	gone := e.view.await(ctx, func(pods podSet) bool {
		var leavers []*pod
		for _, p := range pods {
			if p.siblingOf(rest[0].pod) && leaving(p, time.Now()) {
				leavers, awaited[p.uid] = append(leavers, p), true
				c.findReplacements(p, pods)
			}
		}
		if len(leavers) > 0 {
			e.holdBack(rest, slices.MinFunc(leavers, byName).name+" to go")
		}
		return len(leavers) == 0
	})
	if len(awaited) > 0 {
		c.gone, c.lastGone = c.gone+len(awaited), time.Now()
	}
	return gone
}

// findReplacements takes the pods created since a leaver's deletion for its
// replacements: a ReplicaSet does not wait for the old pod to go.
func (c *chain) findReplacements(leaver *pod, pods podSet) {
	for uid := range c.old {
		isTask := slices.ContainsFunc(c.tasks, func(t *task) bool { return t.pod.uid == uid })
		if p := pods[uid]; p != nil && !isTask && !p.createdAt.Before(leaver.deletedAt) {
			delete(c.old, uid)
		}
	}
}

// awaitReplacements holds the rest of a chain back until what replaced its
// earlier pods on this node is Ready. It reports false if time ran out.
func (e *engine) awaitReplacements(ctx context.Context, c *chain, rest []*task) bool {
	if c.gone == 0 {
		return true
	}
	replacements := func(pods podSet) (found []*pod) {
		for _, p := range pods {
			if p.siblingOf(rest[0].pod) && !c.old[p.uid] && !p.terminating && !p.finished() {
				found = append(found, p)
			}
		}
		return found
	}
	e.view.awaitFor(ctx, min(landingTime, landingTime-time.Since(c.lastGone)), func(pods podSet) bool {
		return len(replacements(pods)) >= c.gone
	})
	return e.view.await(ctx, func(pods podSet) bool {
		unready := slices.DeleteFunc(replacements(pods), func(p *pod) bool { return p.ready })
		if len(unready) > 0 {
			e.holdBack(rest, slices.MinFunc(unready, byName).name+" to be Ready")
		}
		return len(unready) == 0
	}) && ctx.Err() == nil
}
