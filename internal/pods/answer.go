package pods

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/hook-sync/hook-sync/internal/kube"
)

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
