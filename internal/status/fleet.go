package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/hook-sync/hook-sync/internal/edits"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// FleetQuery picks a cluster and its nodes.
type FleetQuery struct {
	// These three mean the same as kubectl's flags.
	Kubeconfig, Context, Selector string
	// Package, if set, leaves out the reports of all other packages.
	Package string
	// Revision, if set, is the one that every node should have a package on.
	Revision string
	// Edits, if set, is the digest of the edits that every node should have in a package.
	Edits string
}

// Row is one node.
type Row struct {
	Name    string `json:"name"`
	Kubelet string `json:"kubeletVersion"`
	// Reported is set if the node has an annotation that we can read.
	Reported       bool     `json:"reported"`
	NeedsAttention bool     `json:"needsAttention"`
	Problems       []string `json:"problems"`
	// Summary sums up Packages.
	Summary
	Packages []PackageReport `json:"packages"`
	// NodeProblems are those of Problems that belong to no package.
	NodeProblems []string `json:"-"`
}

// Fleet returns a row for each node: those that need attention first, then by name.
func Fleet(ctx context.Context, q FleetQuery) ([]Row, error) {
	if _, err := labels.Parse(q.Selector); err != nil {
		return nil, hint.With(fmt.Errorf("cannot use the selector %q: %w", q.Selector, err), "write it as for kubectl, such as role=worker")
	}
	client, err := kube.ConnectLikeKubectl(ctx, q.Kubeconfig, q.Context)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var rows []Row
	err = kube.Retry(func() error {
		rows = []Row{}
		return client.ListNodes(ctx, q.Selector, func(node *corev1.Node) { rows = append(rows, newRow(node, q)) })
	})
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot list the nodes at %s: %w", client.Credentials.Config.Host, kube.Cause(err)),
			`fleet needs a kubeconfig with which "kubectl get nodes" works; a node's own may not list the others`)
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

func newRow(node *corev1.Node, q FleetQuery) Row {
	r := Row{Name: node.Name, Kubelet: report.Clip(node.Status.NodeInfo.KubeletVersion, maxText), Problems: []string{}}
	r.Packages = slices.DeleteFunc(packageReports(node.Annotations), func(p PackageReport) bool { return q.Package != "" && p.Name != q.Package })
	r.Summary = sumUp(r.Packages)
	for _, p := range r.Packages {
		r.Reported = r.Reported || p.unreadable == nil
		for _, problem := range p.Problems {
			if len(r.Packages) > 1 {
				problem = p.Name + ": " + problem
			}
			r.Problems = append(r.Problems, problem)
		}
	}
	r.NodeProblems = nodeProblems(node, r, q)
	r.Problems = append(r.Problems, r.NodeProblems...)
	r.NeedsAttention = len(r.Problems) > 0
	return r
}

func nodeProblems(node *corev1.Node, r Row, q FleetQuery) (problems []string) {
	if len(r.Packages) == 0 {
		problems = append(problems, "never reported")
	}
	isWanted := func(p PackageReport) bool { return p.Revision == report.Clip(q.Revision, maxText) }
	if r.Reported && q.Revision != "" && !slices.ContainsFunc(r.Packages, isWanted) {
		problems = append(problems, report.Clip("not on revision "+q.Revision, maxText))
	}
	for _, problem := range []string{editsProblem(r, q.Edits), mountsProblem(node, r.Summary)} {
		if problem != "" {
			problems = append(problems, report.Clip(problem, maxText))
		}
	}
	if c := conditionOf(node, ServingCertificateValid); c.Status == corev1.ConditionFalse {
		problems = append(problems, report.Clip("serving certificate: "+cmp.Or(c.Reason, "not valid"), maxText))
	}
	return problems
}

func editsProblem(r Row, wanted string) string {
	// A package with no edits, such as hook-sync's own, says nothing about the others.
	hasWanted := func(p PackageReport) bool { return p.Edits == wanted && wanted != edits.None }
	switch {
	case wanted == "" || !r.Reported || r.Edits == wanted || slices.ContainsFunc(r.Packages, hasWanted):
		return ""
	case r.Edits == "":
		return "edits not reported"
	}
	return "edits differ from the folder"
}

// mountsProblem is what fleet says about a node's mounts, or "".
func mountsProblem(node *corev1.Node, s Summary) string {
	c := conditionOf(node, MountsFresh)
	switch {
	case s.StaleMounts > 0:
	case c.Status == corev1.ConditionFalse:
		return cmp.Or(c.Message, "stale mounts")
	case s.MountsError != "":
		return "mounts not checked: " + s.MountsError
	default:
		return ""
	}
	problem := report.Count(s.StaleMounts, "stale mount") + " in " + report.Count(s.StalePods, "pod")
	if c.Reason == "RestartsStopped" {
		problem += ", restarts stopped"
	}
	return problem
}
