package pods

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/report"
)

// MountReport says what this node's containers hold.
type MountReport struct {
	report.Header
	Node   string           `json:"node,omitempty"`
	Mounts []mounts.Finding `json:"mounts"`
	// PodCount is the number of pods that were looked at, finished ones aside.
	PodCount int `json:"podCount"`
	// Manual has the pods with a stale mount that hook-sync may not restart, each
	// with the reason and what would fix it.
	Manual []Outcome `json:"manual,omitempty"`
	// Watched are the pods with a stale mount that a round would look at.
	Watched []types.UID `json:"-"`
	// Blind says why none of the mounts could be looked at.
	Blind string `json:"blind,omitempty"`
}

// InspectMounts checks each hostPath mount of this node's pods. It changes nothing.
func InspectMounts(ctx context.Context, local Node, o Options) (*MountReport, error) {
	// Reading /proc takes about as long as asking the API server, so the two overlap.
	var processes mounts.Processes
	scanned := make(chan error, 1)
	go func() { scanned <- processes.Scan() }()
	pods, err := listPods(ctx, local, o)
	if err != nil {
		return nil, err
	}
	if err := <-scanned; err != nil {
		return nil, fmt.Errorf("cannot list the processes: %w", err)
	}
	inspector := mounts.Inspector{Processes: &processes}
	return pods.report(local.afterSync(inspector.Inspect(pods.containers()))), nil
}

// nodePods is one list of this node's pods.
type nodePods struct {
	node   string
	self   self
	taints []corev1.Taint
	pods   podSet
}

func listPods(ctx context.Context, local Node, o Options) (listed nodePods, err error) {
	_, err = run(ctx, local, o, func(ctx context.Context, c *command) error {
		if err := c.connectToNode(ctx); err != nil {
			return err
		}
		pods, _, err := c.list(ctx, c.query)
		listed = nodePods{node: c.result.Node, self: c.world.self, taints: c.world.taints, pods: pods}
		return err
	})
	return listed, err
}

func (n nodePods) containers() (all []mounts.Container) {
	for _, p := range n.pods.sorted() {
		if !p.finished() {
			all = append(all, p.containers...)
		}
	}
	return all
}

func (n nodePods) report(findings []mounts.Finding) *MountReport {
	r := &MountReport{Header: report.NewHeader(false), Node: n.node, Mounts: findings, Blind: mounts.Blind(findings)}
	for _, p := range n.pods {
		if !p.finished() {
			r.PodCount++
		}
	}
	for _, p := range n.withStaleMount(findings) {
		if p.watchedPath() != "" {
			r.Watched = append(r.Watched, p.uid)
		}
		if c := n.choose(p); !c.remove || c.waits != "" {
			r.Manual = append(r.Manual, p.skipped(cmp.Or(c.waits, c.reason)))
		}
	}
	return r
}

// withStaleMount returns the pods that hold a stale mount, each with its findings.
func (n nodePods) withStaleMount(findings []mounts.Finding) []*pod {
	found := podSet{}
	for _, f := range mounts.With(mounts.Stale, findings) {
		if n.pods[f.UID] != nil && found[f.UID] == nil {
			p := *n.pods[f.UID]
			p.findings = slices.DeleteFunc(slices.Clone(findings), func(other mounts.Finding) bool { return other.UID != f.UID })
			found[f.UID] = &p
		}
	}
	return found.sorted()
}

// choose says what "pods restart --stale" would do with a pod.
func (n nodePods) choose(p *pod) choice {
	return restartRule{self: n.self, anyStaleMount: true, taints: n.taints}.chooseWithFix(p)
}

// chooseWithFix is choose. For a stale mount that it leaves alone, it adds what would fix that.
func (r restartRule) chooseWithFix(p *pod) choice {
	c := r.choose(p)
	if !r.anyStaleMount || c.remove || c.reason == "" || p.terminating {
		return c
	}
	if stale := mounts.With(mounts.Stale, p.findings); len(stale) > 0 {
		c.reason += "; " + fixFor(p, stale[0])
	}
	return c
}

func fixFor(p *pod, f mounts.Finding) string {
	switch {
	case p.mirror:
		// Deleting a mirror pod does not touch its containers. The kubelet starts a stopped one again.
		i := slices.IndexFunc(p.containers, func(c mounts.Container) bool { return c.Name == f.Container })
		return "restart its container with: crictl stop " + report.ShellWord(p.containers[i].ID)
	case p.controller.kind == "":
		return "delete it and create it again"
	case p.controller.kind == "Job" || p.restartPolicy != corev1.RestartPolicyAlways:
		return "let it finish, or delete it so that its " + p.controller.kind + " tries again"
	}
	return fmt.Sprintf("restart it with: kubectl delete pod -n %s %s", p.namespace, p.name)
}

// NoPodRunsHere reports whether /proc shows no pod's container, so that there is
// no point in asking the API server about mounts.
func NoPodRunsHere() bool {
	var processes mounts.Processes
	return processes.Scan() != nil || !processes.AnyPod()
}
