// Package pods restarts, drains and prunes the pods of one node. Every command
// takes the same steps: list the pods, judge each with a reason, act, and wait.
// docs/pods.md gives the rules.
package pods

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// A request that fails for a passing reason is sent this often, with growing pauses.
const (
	attempts   = 3
	firstPause = 100 * time.Millisecond
)

// session is one command's dealings with the API server.
type session struct {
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

// run checks the options, and gives work the timeout and a session that is not yet connected.
func run(ctx context.Context, local Node, o Options, work func(context.Context, *session) error) (*Result, error) {
	s := &session{Options: o, local: local, result: &Result{Header: report.NewHeader(o.DryRun != RealRun), Pods: []Outcome{}}}
	if err := o.check(); err != nil {
		return s.result, err
	}
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	err := work(ctx, s)
	if s.client != nil {
		s.client.Close()
	}
	if err == nil {
		err = s.result.verdictError()
	}
	return s.result, err
}

// connect chooses the credentials, unless that is done. It sends nothing.
func (s *session) connect() error {
	if s.client != nil {
		return nil
	}
	credentials, err := kube.FindCredentials(s.local.Cluster)
	if err != nil {
		return err
	}
	s.self = findSelf(s.local.Cluster.Machine, credentials)
	s.client, err = kube.Connect(credentials)
	return err
}

// connectToNode limits the session to this node, which must exist.
func (s *session) connectToNode(ctx context.Context) error {
	if err := s.connect(); err != nil {
		return err
	}
	err := retry(ctx, func() error {
		name, err := s.client.NodeName(ctx, s.local.Cluster)
		if err != nil {
			return err
		}
		s.result.Node = name.Name
		s.node, err = s.client.FindNode(ctx, name)
		return err
	})
	if err != nil {
		return s.explain(ctx, err)
	}
	ofNode, rest, err := splitFields(s.Fields)
	if err == nil && !ofNode.Matches(fields.Set{nodeField: s.result.Node}) {
		err = hint.With(fmt.Errorf("the field selector %q rules out this node, %q", s.Fields, s.result.Node), "name the node with --node")
	}
	s.query = kube.PodQuery{Node: s.result.Node, Namespace: s.Namespace, Labels: s.Labels, Fields: rest}
	return err
}

// podSet holds pods by UID.
type podSet map[types.UID]*pod

func (set podSet) sorted() []*pod { return slices.SortedFunc(maps.Values(set), byName) }

// list gives the pods, and the version to watch from.
func (s *session) list(ctx context.Context, q kube.PodQuery) (set podSet, version string, err error) {
	err = retry(ctx, func() (err error) {
		set = podSet{}
		version, err = s.client.ListPods(ctx, q, func() { clear(set) }, func(p *corev1.Pod) { set.put(q, p) })
		return err
	})
	if err != nil {
		return nil, "", s.explain(ctx, fmt.Errorf("cannot list pods: %w", kube.Cause(err)))
	}
	return set, version, nil
}

// put is the only way in for a pod, and checks its node again: without
// NodeRestriction, the server would let us delete another node's pod.
func (set podSet) put(q kube.PodQuery, p *corev1.Pod) {
	if q.AllNodes || p.Spec.NodeName == q.Node {
		set[p.UID] = newPod(p)
	}
}

// explain marks an error that may pass, and names the server.
func (s *session) explain(ctx context.Context, err error) error {
	if ctx.Err() == nil && !kube.Temporary(err) {
		return err
	}
	return tryAgainError{hint.With(err, "try again when the API server at %s answers", s.client.Credentials.Config.Host)}
}

// retry repeats a request after a passing failure, but not if the server is
// down: inside a snap's post-refresh hook it always is, and stays so.
func retry(ctx context.Context, request func() error) error {
	for attempt := 1; ; attempt++ {
		err := request()
		if attempt == attempts || !kube.Temporary(err) || kube.Down(err) || errors.Is(err, context.DeadlineExceeded) ||
			!pause(ctx, backoff(attempt)) {
			return err
		}
	}
}

func backoff(attempt int) time.Duration { return firstPause << min(2*(attempt-1), 4) }

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
