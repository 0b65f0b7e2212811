package pods

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/rollout"
)

// act carries out a decision's actions, and notes their results in the world. The
// requests for pods go side by side. The other actions follow in order, up to the first that fails.
func (c *command) act(ctx context.Context, actions []action) error {
	var requests, others []action
	for _, a := range actions {
		if a.pod != nil {
			requests = append(requests, a)
		} else {
			others = append(others, a)
		}
	}
	if err := c.askAll(ctx, requests); err != nil {
		return err
	}
	for _, a := range others {
		if err := c.do(ctx, a.verb); err != nil {
			return err
		}
	}
	return nil
}

func (c *command) do(ctx context.Context, v verb) (err error) {
	w := &c.world
	switch v {
	case checkCordon:
		w.cordonUse = cordonChecked
		_, err = c.cordon(ctx, ServerDryRun, byRestart)
	case setCordon:
		if err := c.shareCordon(ctx); err != nil {
			return err
		}
		w.cordonUse = cordonHeld
		c.result.Cordon, err = c.cordon(ctx, RealRun, byRestart)
	case liftCordon:
		err = c.liftCordon(ctx)
	case takeSlot:
		if c.store == nil {
			return hint.With(fmt.Errorf("cannot take a rollout slot without a record of it: %w", c.storeErr), "run this as root on the node")
		}
		var revisions rollout.Revisions
		if w.change != nil {
			revisions = w.change.Revisions
		}
		// The next step sees whether the node has the slot, and reports why not.
		c.takeErr = c.member.Take(ctx, w.rollout, revisions)
	case reportSlot:
		err = mustWait(c.member.Report(ctx, w.last.SlotHeldFor))
	case releaseSlot:
		err = mustWait(c.member.Release(ctx))
		w.releasedSlot = err == nil
	case clearMarker:
		var cleared bool
		if cleared, err = c.store.ClearMarker(*w.change); cleared {
			c.result.Marker = MarkerRemoved
		}
		w.markerDone = true
	case tryRemoval, removePod:
	}
	return err
}

// askAll sends the requests for pods. Its error is what stops the whole command. What
// stops one pod is in that pod's answer.
func (c *command) askAll(ctx context.Context, requests []action) error {
	type result struct {
		sent bool
		err  error
	}
	results := make([]result, len(requests))
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(c.Concurrency)
	for i, a := range requests {
		group.Go(func() error {
			if going.Err() != nil {
				return nil //nolint:nilerr // Whatever ended it is the error.
			}
			err := c.ask(ctx, a)
			if kube.Down(err) {
				return c.explain(ctx, fmt.Errorf("cannot %s pod %q: %w", c.action(), a.pod, kube.Cause(err)))
			}
			results[i] = result{true, err}
			return nil
		})
	}
	err := group.Wait()

	var pause time.Duration
	for i, a := range requests {
		if !results[i].sent {
			continue
		}
		reply, reason := classify(results[i].err)
		if reply == budgetsOverlap {
			reason += c.budgetsOf(ctx, a.pod)
		}
		next := c.world.answers[a.pod.uid].then(reply, reason, a.verb == tryRemoval, time.Now())
		c.world.answers[a.pod.uid] = next
		// Only a list can tell whether the pod went: the reply may be lost, and a node gets
		// 403 for a missing pod. So no request is sent again before the pods have been listed.
		if next.isOpen() || reply == forbidden {
			c.stopWatch()
		}
		if next.isOpen() {
			pause = max(pause, retryAfter(results[i].err), min(time.Second, time.Duration(next.tries*next.tries)*100*time.Millisecond))
		}
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	if err == nil && ctx.Err() != nil {
		return c.explain(ctx, ctx.Err())
	}
	return err
}

func (c *command) ask(ctx context.Context, a action) error {
	request := kube.Removal{Namespace: a.pod.namespace, Name: a.pod.name, UID: a.pod.uid, GracePeriod: c.GracePeriod, DryRun: a.verb == tryRemoval}
	if c.DisableEviction {
		return c.client.Delete(ctx, request)
	}
	return c.client.Evict(ctx, request)
}
