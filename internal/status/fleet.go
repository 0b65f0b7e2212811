package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

const (
	pageSize    = "200"
	pageTimeout = 15 * time.Second
	// maxRestarts bounds how often a list begins again after its continue token expired.
	maxRestarts = 3
)

// FleetQuery picks a cluster and its nodes. The first three fields mean what kubectl's flags do.
type FleetQuery struct {
	Kubeconfig, Context, Selector string
	// Revision, if set, is the one that every node should be on.
	Revision string
}

// Row is one node.
type Row struct {
	Name    string `json:"name"`
	Kubelet string `json:"kubeletVersion"`
	// Reported is set if the node has an annotation that we can read.
	Reported       bool     `json:"reported"`
	NeedsAttention bool     `json:"needsAttention"`
	Problems       []string `json:"problems"`
	Summary
}

// Fleet returns a row for each node: those that need attention first, then by
// name. It holds one page of Nodes at a time.
func Fleet(ctx context.Context, q FleetQuery) ([]Row, error) {
	if _, err := labels.Parse(q.Selector); err != nil {
		return nil, hint.With(fmt.Errorf("cannot use the selector %q: %w", q.Selector, err), "write it as for kubectl, such as role=worker")
	}
	client, err := q.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	rows := []Row{}
	for token, restarts := "", 0; ; {
		page, err := q.page(ctx, client, token)
		switch {
		case (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) && restarts < maxRestarts:
			rows, token, restarts = rows[:0], "", restarts+1
			continue
		case err != nil:
			return nil, hint.With(fmt.Errorf("cannot list the nodes at %s: %w", client.Credentials.Config.Host, kube.Cause(err)),
				`fleet needs a kubeconfig with which "kubectl get nodes" works; a node's own may not list the others`)
		}
		for i := range page.Items {
			rows = append(rows, newRow(&page.Items[i], q.Revision))
		}
		if token = page.Continue; token == "" {
			break
		}
	}
	slices.SortFunc(rows, func(a, b Row) int {
		switch {
		case a.NeedsAttention == b.NeedsAttention:
			return strings.Compare(a.Name, b.Name)
		case a.NeedsAttention:
			return -1
		}
		return 1
	})
	return rows, nil
}

func (q FleetQuery) connect(ctx context.Context) (*kube.Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// A migration would write to the home folder.
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = q.Kubeconfig, nil, false
	path := strings.Join(rules.GetLoadingPrecedence(), ":")
	config, _, err := kube.LoadKubeconfig(ctx, rules, q.Context)
	if errors.Is(err, kube.ErrEmptyKubeconfig) {
		// As in kubectl, a pod's service account comes last.
		if inCluster, notInPod := rest.InClusterConfig(); notInPod == nil {
			config, err = inCluster, nil
		}
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot use the kubeconfig %q: %w", path, err), "name an admin's kubeconfig with --kubeconfig or $KUBECONFIG")
	}
	return kube.Connect(&kube.Credentials{Path: path, Config: config})
}

func (q FleetQuery) page(ctx context.Context, client *kube.Client, token string) (*corev1.NodeList, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	// An overloaded server asks for a pause, which must not cost the pages so far.
	request := client.Request(http.MethodGet).MaxRetries(3).Resource("nodes").Param("limit", pageSize)
	for name, value := range map[string]string{"continue": token, "labelSelector": q.Selector} {
		if value != "" {
			request.Param(name, value)
		}
	}
	page := &corev1.NodeList{}
	return page, request.Do(ctx).Into(page)
}

func newRow(node *corev1.Node, wantedRevision string) Row {
	r := Row{Name: node.Name, Kubelet: report.Clip(node.Status.NodeInfo.KubeletVersion, maxText), Problems: []string{}}
	text, annotated := node.Annotations[Annotation]
	status, err := decode(text)
	r.Summary, r.Reported = status.Bounded(), err == nil
	problem := func(text string) {
		r.Problems, r.NeedsAttention = append(r.Problems, report.Clip(text, maxText)), true
	}
	switch hooks := status.condition(1); {
	case !annotated:
		problem("never reported")
	case errors.Is(err, stored.ErrNewer):
		problem("report of a later release")
	case err != nil:
		problem("unreadable report")
	case hooks.Status != corev1.ConditionTrue:
		problem(hooks.Message)
	case conditionOf(node, HooksInSync).Status == corev1.ConditionFalse:
		problem("hooks not in sync")
	}
	if r.Reported && wantedRevision != "" && r.Revision != report.Clip(wantedRevision, maxText) {
		problem("not on revision " + wantedRevision)
	}
	if r.FailedHookCount > 0 {
		problem(report.Count(r.FailedHookCount, "failed hook") + ": " + report.Some(r.FailedHooks, 1, r.FailedHookCount))
	}
	if r.RestartPending && r.RestartBlocked != "" {
		problem("restart blocked: " + r.RestartBlocked)
	} else if r.RestartPending {
		problem("restart pending")
	}
	if c := conditionOf(node, ServingCertificateValid); c.Status == corev1.ConditionFalse {
		problem("serving certificate: " + cmp.Or(c.Reason, "not valid"))
	}
	return r
}
