package pods

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// schedulingTime is how long a replacement has to appear on this node before it
// is taken to have gone to another.
const schedulingTime = 3 * time.Second

func (e *evictor) runQueue(ctx context.Context, q *queue) {
	for attempt := 1; ; attempt++ {
		q.tasks = e.tryEach(ctx, q)
		if len(q.tasks) == 0 || !e.retryRefused || !sleep(ctx, min(time.Duration(attempt)*time.Second/2, 5*time.Second)) {
			return
		}
	}
}

// tryEach tries each of the queue's tasks once, and returns those that are worth another try.
func (e *evictor) tryEach(ctx context.Context, q *queue) (again []*task) {
	for i, t := range q.tasks {
		rest := q.tasks[i:]
		mustWait := q.old != nil && !t.pod.terminating
		if mustWait && (!e.awaitTerminating(ctx, q, rest) || !e.awaitReplacements(ctx, q, rest)) {
			return nil
		}
		switch e.removePod(ctx, t) {
		case podGone:
			q.gone, q.lastGone = q.gone+1, time.Now()
		case podRefused:
			again = append(again, t)
		case podMayBeGoing:
			e.setWaiting(rest[1:], t.pod.name+" to go")
			return slices.Concat(rest, again)
		case podStays:
		}
	}
	return again
}

func (e *evictor) setWaiting(tasks []*task, what string) {
	for _, t := range tasks {
		e.set(t, Waiting, "waits for "+what)
	}
}

// awaitTerminating makes the rest of a queue wait while a sibling is terminating
// that this command did not remove. An earlier command may have done so, before
// it was killed or in the last round. It reports whether they have all gone.
func (e *evictor) awaitTerminating(ctx context.Context, q *queue, rest []*task) bool {
	awaited := map[types.UID]bool{}
	var terminating []*pod
	e.cache.await(ctx, func(present podSet) bool {
		now := e.client.ServerTime() // The server dates a deletion, and this node's clock may be wrong.
		terminating = slices.DeleteFunc(present.siblingsOf(rest[0].pod), func(p *pod) bool { return !delaysSiblings(p, now) })
		for _, p := range terminating {
			awaited[p.uid] = true
			q.noteReplacementsOf(p, present)
		}
		if len(terminating) > 0 {
			e.setWaiting(rest, terminating[0].name+" to go")
		}
		return len(terminating) == 0 || e.leaveStuck && stuck(terminating[0], now)
	})
	if len(awaited) > 0 {
		q.gone, q.lastGone = q.gone+len(awaited), time.Now()
	}
	return len(terminating) == 0
}

// awaitReplacements makes the rest of a queue wait until the pods that replaced
// its earlier ones on this node are Ready. The result is false if time ran out.
func (e *evictor) awaitReplacements(ctx context.Context, q *queue, rest []*task) bool {
	if q.gone == 0 {
		return true
	}
	e.cache.awaitFor(ctx, min(schedulingTime, schedulingTime-time.Since(q.lastGone)), func(present podSet) bool {
		return len(q.replacements(present)) >= q.gone
	})
	return e.cache.await(ctx, func(present podSet) bool {
		unready := slices.DeleteFunc(q.replacements(present), func(p *pod) bool { return p.ready })
		if len(unready) > 0 {
			e.setWaiting(rest, unready[0].name+" to be Ready")
		}
		return len(unready) == 0
	}) && ctx.Err() == nil
}
