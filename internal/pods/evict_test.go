package pods

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachControllerHasOneQueueWithItsBrokenPodsFirst(t *testing.T) {
	pods := []*pod{
		testPod("a"), testPod("b", notReady), testPod("c", terminating), testPod("d"),
		testPod("db", ownedBy("StatefulSet", "db")), testPod("bare-1", bare), testPod("bare-2", bare),
		testPod("elsewhere", func(p *pod) { p.namespace = "other" }),
	}
	var got []string
	for _, q := range queuePerController(newPlan(pods, removeAll, Evict).tasks, setOf(pods...), nil) {
		var queued []*pod
		for _, task := range q.tasks {
			queued = append(queued, task.pod)
		}
		got = append(got, namesOf(queued))
	}
	if want := []string{"c b a d", "db", "bare-1", "bare-2", "elsewhere"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAQueueKnowsWhichSiblingsAreReplacements(t *testing.T) {
	next, later := testPod("next"), testPod("later", startedAt(refreshed.Add(time.Minute)))
	present := setOf(next, later, testPod("old"), testPod("ended", inPhase(corev1.PodFailed)), testPod("going", terminating))
	tasks := newPlan([]*pod{next}, removeAll, Evict).tasks

	round := roundOf(testPod("gone"), next)
	round.Siblings = append(round.Siblings, "uid-old")
	q := queuePerController(tasks, present, round)[0]
	if got := namesOf(q.replacements(present)); got != "later" || q.gone != 1 {
		t.Errorf("in a round, %d are gone and %q replace them", q.gone, got)
	}

	q = queuePerController(tasks, present, nil)[0]
	if got := namesOf(q.replacements(present)); got != "" {
		t.Errorf("outside a round, the replacements are %q at first", got)
	}
	q.noteReplacementsOf(present["uid-going"], present)
	if got := namesOf(q.replacements(present)); got != "later" {
		t.Errorf("the terminating pod is replaced by %q", got)
	}
}

func TestWhichPodsDelayTheirSiblings(t *testing.T) {
	for name, c := range map[string]struct {
		pod  *pod
		want bool
	}{
		"opted out":                {testPod("a", terminating, optedOut), false},
		"running":                  {testPod("a"), false},
		"terminating":              {testPod("a", terminating), true},
		"deleted with a finalizer": {testPod("a", terminating, finalized), false},
		"evicted with a finalizer": {testPod("a", terminating, finalized, func(p *pod) { p.evicted = true }), true},
	} {
		if got := delaysSiblings(c.pod, refreshed.Add(time.Minute)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhichPodsAreStuck(t *testing.T) {
	stopped := func(p *pod) { p.stopped = true }
	for name, c := range map[string]struct {
		pod   *pod
		after time.Duration
		want  bool
	}{
		"running":                    {testPod("a", finalized), time.Hour, false},
		"within its grace period":    {testPod("a", terminating, finalized), time.Second, false},
		"stopped, with a finalizer":  {testPod("a", terminating, finalized, stopped), time.Second, true},
		"long past its grace period": {testPod("a", terminating), 2 * time.Minute, true},
	} {
		if got := stuck(c.pod, refreshed.Add(c.after)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	status := func(code int32, message string, causes ...metav1.StatusCause) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message, Details: &metav1.StatusDetails{Causes: causes}}}
	}
	budget := metav1.StatusCause{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget db needs 2 healthy pods."}
	for _, c := range []struct {
		err    error
		want   refusal
		reason string
	}{
		{status(429, "Cannot evict pod", budget), budgetRefuses, "the disruption budget db needs 2 healthy pods"},
		{status(429, "it would violate the pod's disruption budget"), budgetRefuses, "violate"},
		{status(403, `poddisruptionbudget.policy "db" is forbidden`), budgetRefuses, `"db"`},
		{status(403, "being terminated", metav1.StatusCause{Type: corev1.NamespaceTerminatingCause}), budgetRefuses, "terminated"},
		{status(500, "This pod has more than one PodDisruptionBudget"), budgetsOverlap, "can never be evicted"},
		{status(404, "not found"), podMissing, "not found"},
		{status(409, "another UID"), podMissing, "UID"},
		{&net.OpError{Op: "dial", Err: errors.New("connection refused")}, serverDown, "refused"},
		{status(429, "overloaded"), temporary, "overloaded"},
		{status(500, "etcd is down"), temporary, "etcd"},
		{io.ErrUnexpectedEOF, temporary, "EOF"},
		{status(403, "a webhook says no"), forbidden, "webhook"},
	} {
		if got, reason := classify(c.err); got != c.want || !strings.Contains(reason, c.reason) {
			t.Errorf("%v: got kind %d (%s), want %d", c.err, got, reason, c.want)
		}
	}
}

func TestTheErrorNamesThePodThatExplainsMost(t *testing.T) {
	for _, c := range []struct {
		states   []State
		want     string
		tryAgain bool
	}{
		{[]State{Done, Planned}, "", false},
		{[]State{Waiting, Done, Blocked, Terminating}, "3 pods left; shop/blocked: why", true},
		{[]State{Blocked, Failed}, `cannot evict pod "shop/failed": why`, false},
	} {
		var result Result
		for _, state := range c.states {
			result.Pods = append(result.Pods, Outcome{Namespace: "shop", Name: string(state), Action: Evict, State: state, Reason: "why"})
		}
		err := result.remainingError()
		if (err == nil) != (c.want == "") || err != nil && err.Error() != c.want || errors.Is(err, ErrTryAgain) != c.tryAgain {
			t.Errorf("%s: got %v", c.states, err)
		}
	}
}
