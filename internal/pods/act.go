package pods

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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
			return c.noRecordError()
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

func (c *command) noRecordError() error {
	return hint.With(fmt.Errorf("cannot take a rollout slot without a record of it: %w", c.storeErr), "run this as root on node %q", c.world.node)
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

// reply is what the server said to a request to remove a pod.
type reply int

const (
	notAsked reply = iota
	accepted
	// notNow is the refusal of a budget, or of a webhook that stands in for one.
	notNow
	// budgetsOverlap is answered with 500, for as long as both budgets exist.
	budgetsOverlap
	forbidden
	// missing is a 404 or a 409. The pod may be gone, but a budget's own update can give 409 too.
	missing
	// unclear means that the request may succeed if sent again, or may have succeeded already.
	unclear
)

// answer is what one command knows of its requests for one pod.
type answer struct {
	// reply, reason and at are about the last request. trial means that it was a dry run.
	reply  reply
	reason string
	at     time.Time
	trial  bool
	// tries counts the requests in a row that had this reply.
	tries int
	// sent is set once a request may have removed the pod, and refused once a real one was refused.
	sent, refused bool
}

func (a answer) isRefusal() bool {
	return a.reply == notNow || a.reply == budgetsOverlap || a.reply == forbidden
}

// isOpen reports whether the last request had neither a yes nor a no.
func (a answer) isOpen() bool { return a.reply == missing || a.reply == unclear }

// removed reports whether the server has accepted a real request.
func (a answer) removed() bool { return a.reply == accepted && !a.trial }

// then adds the result of one more request.
func (a answer) then(r reply, reason string, trial bool, now time.Time) answer {
	if r != a.reply {
		a.tries = 0
	}
	a.reply, a.reason, a.trial, a.at, a.tries = r, reason, trial, now, a.tries+1
	a.sent = a.sent || !trial && (r == accepted || r == unclear)
	a.refused = a.refused || !trial && a.isRefusal()
	return a
}

func classify(err error) (reply, string) {
	if err == nil {
		return accepted, ""
	}
	reason := kube.Cause(err).Error()
	// Only the cause names the budget.
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return notNow, "the " + strings.TrimPrefix(strings.TrimSuffix(cause.Message, "."), "The ")
	}
	switch {
	case strings.Contains(reason, "more than one PodDisruptionBudget"):
		return budgetsOverlap, "more than one disruption budget covers it, so it can never be evicted"
	case apierrors.IsTooManyRequests(err) && strings.Contains(reason, "disruption budget"),
		apierrors.IsForbidden(err) && strings.HasPrefix(reason, "poddisruptionbudget"),
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause),
		kube.Temporary(err) && strings.HasPrefix(reason, "admission webhook"):
		return notNow, reason
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return missing, reason
	case kube.Temporary(err) || errors.Is(err, context.Canceled):
		return unclear, reason
	}
	return forbidden, reason
}

// retryAfter is the pause that an overloaded server asks for, up to 2 s.
func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(min(seconds, 2)) * time.Second
}

// budgetsOf names the budgets that cover a pod, which the server's refusal
// does not. A node may not read them, and gets "".
func (c *command) budgetsOf(ctx context.Context, p *pod) string {
	var budgets policyv1.PodDisruptionBudgetList
	if c.client.JSON(ctx, http.MethodGet, "/apis/policy/v1/namespaces/"+p.namespace+"/poddisruptionbudgets", nil, &budgets) != nil {
		return ""
	}
	var names []string
	for _, budget := range budgets.Items {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(p.labels)) {
			names = append(names, budget.Name)
		}
	}
	return ": " + strings.Join(names, ", ")
}

// unusableBudget matches the refusals of a budget whose controller cannot work out its status.
const unusableBudget = `^(the disruption budget \S+) (is still being processed|needs 0 healthy pods|.*failed sync)`

// explainBudget corrects the server's words for a DaemonSet's pod, where they suggest that
// waiting will help. A budget needs its controller's number of replicas to work out
// maxUnavailable or a percentage, and a DaemonSet has none. A node may not read the budget.
func explainBudget(p *pod, reason string) string {
	match := regexp.MustCompile(unusableBudget).FindStringSubmatch(reason)
	if p.controller.kind != "DaemonSet" || match == nil {
		return reason
	}
	return match[1] + " has no usable status: on a DaemonSet, a budget with maxUnavailable or a percentage " +
		"can never allow an eviction, so give it a whole number as minAvailable"
}
