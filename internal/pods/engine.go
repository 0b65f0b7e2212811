package pods

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const reasonNotYet = "its turn has not come"

// task is one pod to remove.
type task struct {
	pod *pod
	// why is the plan's reason.
	why string
	// outcome points into the result. engine.mu guards it.
	outcome *Outcome
	// sent is set once a request of ours may have reached the pod.
	sent bool
}

// engine carries out a plan.
type engine struct {
	*session
	judge filter
	// view is nil to take the server's word that a pod is gone, and not wait.
	view *view
	// patient tries a refused eviction again, until the timeout.
	patient bool
	// cordon, if set, is passed before each removal.
	cordon *cordonGate

	tasks []*task
	slots chan struct{}
	// abort ends every task, and is the command's error.
	abort context.CancelCauseFunc
	mu    stdsync.Mutex
}

// plan judges the pods and fills in the result. A dry run ends here.
func (e *engine) plan(pods []*pod) {
	// The tasks point into the slice, so it must never grow.
	outcomes := make([]Outcome, 0, len(pods))
	for _, p := range pods {
		v := e.judge(p)
		if v == (verdict{}) {
			continue
		}
		outcomes = append(outcomes, p.skipped(v.reason))
		if o := &outcomes[len(outcomes)-1]; v.remove {
			o.Action, o.State = e.action(), Planned
			e.tasks = append(e.tasks, &task{pod: p, why: v.reason, outcome: o})
		}
	}
	e.result.Pods = outcomes
}

// act runs the chains side by side, until each has ended or ctx has. Its error
// is what stopped them all; what stopped one pod is in that pod's outcome.
func (e *engine) act(parent context.Context, chains []*chain) error {
	if e.DryRun == ClientDryRun || len(chains) == 0 {
		return nil
	}
	if e.DryRun == ServerDryRun {
		// No pod will go, so there is nothing to wait for.
		e.view, e.patient, chains = nil, false, apart(e.tasks)
	}
	for _, t := range e.tasks {
		e.set(t, Waiting, reasonNotYet)
	}
	ctx, abort := context.WithCancelCause(parent)
	e.abort, e.slots = abort, make(chan struct{}, min(e.Concurrency, len(chains)))

	var background stdsync.WaitGroup
	var workers errgroup.Group
	background.Go(func() { e.showProgress(ctx) })
	if e.view == nil {
		workers.SetLimit(cap(e.slots)) // A prune has too many pods to give each a goroutine.
	} else {
		background.Go(func() {
			if err := e.view.follow(ctx, e.session); err != nil {
				abort(err)
			}
		})
	}
	for _, c := range chains {
		workers.Go(func() error { e.runChain(ctx, c); return nil })
	}
	_ = workers.Wait() // No worker gives an error.
	abort(errFinished)
	background.Wait()

	if cause := context.Cause(ctx); !errors.Is(cause, errFinished) && !errors.Is(cause, context.Cause(parent)) {
		return cause
	}
	return nil
}

var errFinished = errors.New("every chain has ended")

func (e *engine) set(t *task, state State, reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t.outcome.State, t.outcome.Reason = state, reason
}

func (e *engine) drop(t *task, reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t.outcome.Action, t.outcome.State, t.outcome.Reason = Skip, "", reason
}

func (e *engine) showProgress(ctx context.Context) {
	for e.Progress != nil && pause(ctx, time.Second) {
		progress := Progress{Total: len(e.tasks)}
		e.mu.Lock()
		for _, t := range e.tasks {
			if !t.outcome.Remains() {
				progress.Done++
			} else if progress.Next.State == "" || progress.Next.State == Waiting && t.outcome.State != Waiting {
				progress.Next = *t.outcome
			}
		}
		e.mu.Unlock()
		if progress.Done < progress.Total {
			e.Progress(progress)
		}
	}
}
