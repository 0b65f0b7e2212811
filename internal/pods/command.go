// Package pods restarts, drains and prunes the pods of one node. docs/explanation/restarts.md
// gives the rules.
//
// Each command has a file of its name. Those that remove pods take the same three steps:
//
//  1. It chooses pods (choose*.go, stale.go). This is pure, and gives the plan.
//     A dry run ends here.
//  2. It acquires what it must hold before the first eviction (acquire*.go):
//     a slot in the rollout, and a cordon.
//  3. It evicts the pods and waits for them (evict*.go).
//
// The round (round*.go) remembers a restart's pods from one pass to the next, and
// replacement*.go follows the pods that take their place until those are Ready.
package pods

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// command holds what every pod command has: its options, its connection and its report.
type command struct {
	Options
	local  Node
	result *Result

	client *kube.Client
	self   self
	// query holds the node and the operator's selectors.
	query kube.PodQuery
	// node is as it was at the start. It is nil if we may not read it.
	node *corev1.Node
}

// run checks the options, and gives work the timeout and a command that is not yet connected.
func run(ctx context.Context, local Node, o Options, work func(context.Context, *command) error) (*Result, error) {
	local.Tracker.Waiting = o.Waiting
	c := &command{Options: o, local: local, result: &Result{Header: report.NewHeader(o.DryRun != RealRun), Pods: []Outcome{}}}
	if err := o.check(); err != nil {
		return c.result, err
	}
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	err := work(ctx, c)
	if c.client != nil {
		c.client.Close()
	}
	return c.result, cmp.Or(err, c.result.remainingError())
}

// connect chooses the credentials, unless that is done. It sends nothing.
func (c *command) connect(ctx context.Context) error {
	if c.client != nil {
		return nil
	}
	credentials, err := kube.FindCredentials(ctx, c.local.Cluster)
	if err != nil {
		return err
	}
	c.self = findSelf(c.local.Cluster.Machine, credentials)
	c.client, err = kube.Connect(credentials)
	return err
}

// connectToNode limits the command to this node, which must exist.
func (c *command) connectToNode(ctx context.Context) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	err := retry(ctx, func() error {
		name, err := c.client.NodeName(ctx, c.local.Cluster)
		if err != nil {
			return err
		}
		c.result.Node = name.Name
		c.node, err = c.client.FindNode(ctx, name)
		return err
	})
	if err != nil {
		return c.explain(ctx, err)
	}
	ofNode, rest, err := splitFields(c.Fields)
	if err == nil && !ofNode.Matches(fields.Set{nodeField: c.result.Node}) {
		err = hint.With(fmt.Errorf("the field selector %q rules out this node, %q", c.Fields, c.result.Node), "name the node with --node")
	}
	c.query = kube.PodQuery{Node: c.result.Node, Namespace: c.Namespace, Labels: c.Labels, Fields: rest}
	return err
}

// list gives the pods, and the version to watch from.
func (c *command) list(ctx context.Context, q kube.PodQuery) (set podSet, version string, err error) {
	err = retry(ctx, func() (err error) {
		set = podSet{}
		version, err = c.client.ListPods(ctx, q, func() { clear(set) }, func(p *corev1.Pod) { set.put(q, p) })
		return err
	})
	if err != nil {
		return nil, "", c.explain(ctx, fmt.Errorf("cannot list pods: %w", kube.Cause(err)))
	}
	return set, version, nil
}
