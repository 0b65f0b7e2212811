package pods

import (
	"context"
	"fmt"
	"slices"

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
}

// InspectMounts checks each hostPath mount of this node's running containers. It changes nothing.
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
	node string
	self self
	pods podSet
}

func listPods(ctx context.Context, local Node, o Options) (listed nodePods, err error) {
	_, err = run(ctx, local, o, func(ctx context.Context, c *command) error {
		if err := c.connectToNode(ctx); err != nil {
			return err
		}
		pods, _, err := c.list(ctx, c.query)
		listed = nodePods{node: c.result.Node, self: c.self, pods: pods}
		return err
	})
	return listed, err
}

func (n nodePods) containers() (all []mounts.Container) {
	for _, p := range n.pods.sorted() {
		all = append(all, p.containers...)
	}
	return all
}

func (n nodePods) report(findings []mounts.Finding) *MountReport {
	r := &MountReport{Header: report.NewHeader(false), Node: n.node, Mounts: findings}
	staleOnes := mounts.With(mounts.Stale, findings)
	for _, p := range n.pods.sorted() {
		if !p.finished() {
			r.PodCount++
		}
		if c := n.choose(p, staleOnes); c.reason != "" && !c.remove {
			r.Manual = append(r.Manual, p.skipped(c.reason))
		}
	}
	return r
}

// choose says what "pods restart --stale" would do with a pod, given the stale mounts.
func (n nodePods) choose(p *pod, staleOnes []mounts.Finding) choice {
	ofPod := func(p *pod) []mounts.Finding {
		return slices.DeleteFunc(slices.Clone(staleOnes), func(f mounts.Finding) bool { return f.UID != p.uid })
	}
	return restartRule{self: n.self, anyStaleMount: true, mountsOf: ofPod}.chooseWithFix(p)
}

// chooseWithFix is choose. For a stale mount that it leaves alone, it adds what would fix that.
func (r restartRule) chooseWithFix(p *pod) choice {
	c := r.choose(p)
	if !r.anyStaleMount || c.remove || c.reason == "" || p.terminating {
		return c
	}
	if stale := mounts.With(mounts.Stale, r.findings(p)); len(stale) > 0 {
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
	case p.controller.kind == "Job":
		return "let it finish, or delete it so that the Job tries again"
	}
	return fmt.Sprintf("restart it with: kubectl delete pod -n %s %s", p.namespace, p.name)
}

// NoPodRunsHere reports whether /proc shows no pod's container, so that there is
// no point in asking the API server about mounts.
func NoPodRunsHere() bool {
	var processes mounts.Processes
	return processes.Scan() != nil || !processes.AnyPod()
}
