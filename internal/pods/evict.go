package pods

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const reasonNotYet = "it has not been tried yet"

// errFinished ends the background work of a run in which nothing went wrong.
var errFinished = errors.New("every queue has ended")

// evictor carries out a plan.
type evictor struct {
	*command
	plan
	// cache may be nil. A pod then counts as gone once the server has accepted its removal.
	cache *podCache
	// retryRefused tries a refused eviction again, until the timeout.
	retryRefused bool
	// leaveStuck stops waiting for a pod that is stuck, because another pass will follow.
	leaveStuck bool
	gate       gate

	// goneState is the state of a pod whose removal has succeeded.
	goneState State
	// stopping holds a token for each pod that counts against the concurrency.
	stopping chan struct{}
	// abort ends every task. Its cause is the command's error.
	abort context.CancelCauseFunc
	mu    stdsync.Mutex
}

// run works through the queues side by side, until each has ended or ctx has. Its
// error is what stopped them all. What stopped one pod is in that pod's outcome.
func (e *evictor) run(parent context.Context, queues []*queue) error {
	e.result.Pods, e.goneState = e.outcomes, Done
	defer func() { e.result.Changed = e.result.Changed || e.removesPod() }()
	if e.DryRun == ClientDryRun || len(queues) == 0 {
		return nil
	}
	if e.DryRun == ServerDryRun {
		// No pod will go, so there is nothing to wait for or to acquire.
		e.cache, e.retryRefused, e.gate.checkOnly, e.goneState = nil, false, true, Planned
		queues = queuePerPod(e.tasks)
	}
	for _, t := range e.tasks {
		e.set(t, Waiting, reasonNotYet)
	}
	ctx, abort := context.WithCancelCause(parent)
	e.abort, e.stopping = abort, make(chan struct{}, min(e.Concurrency, len(queues)))

	var background stdsync.WaitGroup
	var workers errgroup.Group
	background.Go(func() { e.showProgress(ctx) })
	if e.cache == nil {
		workers.SetLimit(cap(e.stopping)) // A prune has too many pods to give each a goroutine.
	} else {
		background.Go(func() {
			if err := e.cache.follow(ctx, e.command); err != nil {
				abort(err)
			}
		})
	}
	for _, q := range queues {
		workers.Go(func() error { e.runQueue(ctx, q); return nil })
	}
	_ = workers.Wait() // No worker gives an error.
	abort(errFinished)
	background.Wait()

	if cause := context.Cause(ctx); !errors.Is(cause, errFinished) && !errors.Is(cause, context.Cause(parent)) {
		return cause
	}
	return nil
}

func (e *evictor) set(t *task, state State, reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t.outcome.State, t.outcome.Reason = state, reason
}

// explainWaiting gives one reason to all the pods that wait.
func (e *evictor) explainWaiting(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.tasks {
		if t.outcome.State == Waiting {
			t.outcome.Reason = reason
		}
	}
}

func (e *evictor) skip(t *task, reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*t.outcome = t.pod.skipped(reason)
}

func (e *evictor) showProgress(ctx context.Context) {
	for e.Progress != nil && sleep(ctx, time.Second) {
		e.mu.Lock()
		left, first := remaining(e.outcomes)
		e.mu.Unlock()
		if left > 0 {
			e.Progress(Progress{Done: len(e.tasks) - left, Total: len(e.tasks), Next: first})
		}
	}
}
