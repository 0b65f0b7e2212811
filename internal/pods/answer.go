package pods

import (
	"context"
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

// refusal is why the server did not remove a pod.
type refusal int

const (
	budgetRefuses refusal = iota
	// budgetsOverlap is answered with 500, for as long as both budgets exist.
	budgetsOverlap
	// podMissing means that the pod is gone, or another has its name.
	podMissing
	serverDown
	// temporary means that the request may succeed if sent again, or may have succeeded already.
	temporary
	forbidden
)

func classify(err error) (refusal, string) {
	reason := kube.Cause(err).Error()
	// Only the cause names the budget.
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return budgetRefuses, "the " + strings.TrimPrefix(strings.TrimSuffix(cause.Message, "."), "The ")
	}
	switch {
	case strings.Contains(reason, "more than one PodDisruptionBudget"):
		return budgetsOverlap, "more than one disruption budget covers it, so it can never be evicted"
	case apierrors.IsTooManyRequests(err) && strings.Contains(reason, "disruption budget"),
		apierrors.IsForbidden(err) && strings.HasPrefix(reason, "poddisruptionbudget"),
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return budgetRefuses, reason
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return podMissing, reason
	case kube.Down(err):
		return serverDown, reason
	case kube.Temporary(err):
		return temporary, reason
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
