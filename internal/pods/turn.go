package pods

import (
	"context"
	"fmt"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// slowPod is how long a terminating pod counts against the concurrency.
const slowPod = 5 * time.Second

// turn is how one pod's turn ended.
type turn int

const (
	turnGone turn = iota
	// turnRefused left the pod untouched. A later turn may succeed.
	turnRefused
	// turnOver left the pod untouched, for good.
	turnOver
	// turnOpen means that the pod is still there, and may be terminating.
	turnOpen
)

// takeTurn removes one pod and waits until it is gone.
func (e *engine) takeTurn(ctx context.Context, t *task) turn {
	select {
	case <-ctx.Done():
		return turnOpen
	case e.slots <- struct{}{}:
	}
	release := stdsync.OnceFunc(func() { <-e.slots })
	defer release()

	for attempt := 1; ctx.Err() == nil; attempt++ {
		p := t.pod
		if e.view != nil {
			p = e.view.get(p.uid)
		}
		if p == nil {
			return e.foundGone(t)
		}
		if p.terminating {
			return e.awaitGone(ctx, t, release)
		}
		if v := e.judge(p); !v.remove {
			e.drop(t, v.reason)
			return turnOver
		}
		err := e.remove(ctx, p)
		if err == nil {
			return e.awaitGone(ctx, t, release)
		}
		if ctx.Err() != nil {
			break
		}
		if end, ended := e.handle(ctx, t, err, attempt); ended {
			return end
		}
	}
	return turnOpen
}

func (e *engine) remove(ctx context.Context, p *pod) error {
	send := func(dryRun bool) error {
		removal := kube.Removal{Namespace: p.namespace, Name: p.name, UID: p.uid, GracePeriod: e.GracePeriod, DryRun: dryRun}
		if e.DisableEviction {
			return e.client.Delete(ctx, removal)
		}
		return e.client.Evict(ctx, removal)
	}
	if e.cordon != nil {
		if err := e.cordon.pass(ctx, e.abort, func() error { return send(true) }); err != nil {
			return err
		}
	}
	return send(e.DryRun == ServerDryRun)
}

// handle deals with a failed removal. Unless the turn has ended, the caller
// looks at the pod again and may resend, which the UID precondition makes safe.
func (e *engine) handle(ctx context.Context, t *task, err error, attempt int) (end turn, ended bool) {
	kind, reason := classify(err)
	switch kind {
	case budgetRefuses:
		e.set(t, Blocked, reason)
		return turnRefused, true
	case budgetsOverlap:
		e.set(t, Blocked, reason+e.budgetsOf(ctx, t.pod))
		return turnOver, true
	case serverDown:
		e.abort(e.explain(ctx, fmt.Errorf("cannot %s pod %q: %w", e.action(), t.pod, kube.Cause(err))))
		return turnOpen, true
	case podMissing:
		if e.view == nil {
			return e.foundGone(t), true
		}
	case passing:
		t.sent = true
	case forbidden:
	}
	// Only the view can tell whether the pod went: the reply may be lost, a
	// budget's own update can give 409, and a node gets 403 for a missing pod.
	leaving := func(pods podSet) bool { return pods[t.pod.uid] == nil || pods[t.pod.uid].terminating }
	if wait := max(backoff(attempt), askedDelay(err)); e.view != nil && e.view.awaitFor(ctx, wait, leaving) {
		return 0, false
	} else if e.view == nil && kind == passing {
		pause(ctx, wait)
	}
	if kind == forbidden {
		e.set(t, Failed, reason)
		return turnOver, true
	}
	e.set(t, Waiting, reason)
	return turnOpen, attempt >= attempts
}

func (e *engine) foundGone(t *task) turn {
	if t.sent || t.pod.terminating {
		e.set(t, Done, t.why)
	} else {
		e.drop(t, "already gone")
	}
	return turnGone
}

// awaitGone gives up its slot early if the pod is slow or stuck, so that such
// pods cannot hold up the others.
func (e *engine) awaitGone(ctx context.Context, t *task, release func()) turn {
	if e.DryRun == ServerDryRun {
		e.set(t, Planned, t.why)
		return turnOver
	}
	t.sent = true
	if e.view == nil {
		return e.foundGone(t)
	}
	defer time.AfterFunc(min(slowPod, e.Timeout/4), release).Stop()
	gone := e.view.await(ctx, func(pods podSet) bool {
		switch p := pods[t.pod.uid]; {
		case p == nil:
			return true
		case len(p.finalizers) > 0:
			e.set(t, Terminating, "held by the finalizer "+strings.Join(p.finalizers, ", "))
			if p.stopped {
				release()
			}
		default:
			e.set(t, Terminating, "the kubelet has not finished stopping it")
		}
		return false
	})
	if !gone {
		return turnOpen
	}
	return e.foundGone(t)
}
