package pods

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// slowPod is how long a terminating pod counts against the concurrency.
const slowPod = 5 * time.Second

// removal is how an attempt to remove one pod ended.
type removal int

const (
	podGone removal = iota
	// podRefused means that the pod is untouched, and a later attempt may succeed.
	podRefused
	// podStays means that the pod is untouched, and no further attempt is made.
	podStays
	// podMayBeGoing means that the pod is still there, and may be terminating. No
	// other pod of its controller may follow it yet.
	podMayBeGoing
)

// removePod removes one pod and waits until it is gone.
func (e *evictor) removePod(ctx context.Context, t *task) removal {
	select {
	case <-ctx.Done():
		return podMayBeGoing
	case e.stopping <- struct{}{}:
	}
	makeRoom := stdsync.OnceFunc(func() { <-e.stopping })
	defer makeRoom()

	for attempt := 1; ctx.Err() == nil; attempt++ {
		if end, final := e.lookAgain(ctx, t, makeRoom); final {
			return end
		}
		err := e.gate.enter(ctx, e.abort, func() error { return e.send(ctx, t.pod, true) })
		if err == nil {
			// The wait for a slot can take hours, and the pod may have changed meanwhile.
			if end, final := e.lookAgain(ctx, t, makeRoom); final {
				return end
			}
			err = e.send(ctx, t.pod, e.DryRun == ServerDryRun)
			t.sent = t.sent || ctx.Err() != nil // A request that was cut short may have arrived.
		}
		if err == nil {
			return e.awaitGone(ctx, t, makeRoom)
		}
		if ctx.Err() != nil {
			break
		}
		if end, final := e.handleRefusal(ctx, t, err, attempt); final {
			return end
		}
	}
	return podMayBeGoing
}

// lookAgain deals with a pod that needs no request any more, because it is gone,
// is going, or is no longer chosen. For any other pod, the answer is not final.
func (e *evictor) lookAgain(ctx context.Context, t *task, makeRoom func()) (end removal, final bool) {
	p := e.cache.latest(t.pod)
	if p == nil {
		return e.foundGone(t), true
	}
	if p.terminating {
		return e.awaitGone(ctx, t, makeRoom), true
	}
	if c := e.rule(p); !c.remove {
		e.skip(t, cmp.Or(c.reason, "no longer needs a restart"))
		return podStays, true
	}
	return 0, false
}

func (e *evictor) send(ctx context.Context, p *pod, dryRun bool) error {
	request := kube.Removal{Namespace: p.namespace, Name: p.name, UID: p.uid, GracePeriod: e.GracePeriod, DryRun: dryRun}
	if e.DisableEviction {
		return e.client.Delete(ctx, request)
	}
	return e.client.Evict(ctx, request)
}

// handleRefusal deals with a request that failed. Unless the answer is final, the
// caller looks at the pod again and may resend, which the UID precondition makes safe.
func (e *evictor) handleRefusal(ctx context.Context, t *task, err error, attempt int) (end removal, final bool) {
	kind, reason := classify(err)
	switch kind {
	case budgetRefuses:
		e.set(t, Blocked, explainBudget(t.pod, reason))
		return podRefused, true
	case budgetsOverlap:
		e.set(t, Blocked, reason+e.budgetsOf(ctx, t.pod))
		return podStays, true
	case serverDown:
		e.abort(e.explain(ctx, fmt.Errorf("cannot %s pod %q: %w", e.action(), t.pod, kube.Cause(err))))
		return podMayBeGoing, true
	case podMissing:
		if e.cache == nil {
			return e.foundGone(t), true
		}
	case temporary:
		t.sent = true
	case forbidden:
	}
	// Only the cache can tell whether the pod went: the reply may be lost, a
	// budget's own update can give 409, and a node gets 403 for a missing pod.
	going := func(present podSet) bool { return present[t.pod.uid] == nil || present[t.pod.uid].terminating }
	wait := max(backoff(attempt), retryAfter(err))
	if e.cache != nil && e.cache.awaitFor(ctx, wait, going) {
		return 0, false
	} else if e.cache == nil && kind == temporary {
		sleep(ctx, wait)
	}
	if kind == forbidden {
		e.set(t, Failed, reason)
		return podStays, true
	}
	e.set(t, Waiting, reason)
	return podMayBeGoing, attempt >= attempts
}

func (e *evictor) foundGone(t *task) removal {
	if t.sent || t.pod.terminating {
		e.set(t, e.goneState, t.why)
	} else {
		e.skip(t, "already gone")
	}
	return podGone
}

// awaitGone waits for a pod that is terminating. If the pod is slow or stuck, it
// calls makeRoom early, so that such pods cannot use up the concurrency.
func (e *evictor) awaitGone(ctx context.Context, t *task, makeRoom func()) removal {
	t.sent = true
	if e.cache == nil {
		return e.foundGone(t)
	}
	defer time.AfterFunc(min(slowPod, e.Timeout/4), makeRoom).Stop()
	gone := func(present podSet) bool {
		switch p := present[t.pod.uid]; {
		case p == nil:
			return true
		case len(p.finalizers) > 0:
			e.set(t, Terminating, "waiting for the finalizer "+strings.Join(p.finalizers, ", "))
			if p.stopped {
				makeRoom()
			}
		default:
			e.set(t, Terminating, "the kubelet has not finished stopping it")
		}
		return false
	}
	// An earlier pass has waited for this pod's finalizer already.
	heldBefore := t.pod.terminating && len(t.pod.finalizers) > 0
	e.cache.await(ctx, func(present podSet) bool {
		return gone(present) || e.leaveStuck && (heldBefore || stuck(present[t.pod.uid], e.client.ServerTime()))
	})
	var extra time.Duration
	if !t.pod.terminating {
		extra = slowPod // Most finalizers are removed a moment after the containers stop.
	}
	if !e.cache.awaitFor(ctx, extra, gone) {
		return podMayBeGoing
	}
	return e.foundGone(t)
}
