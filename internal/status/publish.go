package status

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/serving"
)

// publishTimeout is the longest that a refresh or a pass waits to publish.
var publishTimeout = kube.FixedTimeout(3 * time.Second)

const (
	// recheck is how long we trust that the Node still holds what we put there.
	// One that was deleted and registered again has lost it.
	recheck = 10 * time.Minute
	// The pause after a failure doubles up to a limit, which is longer if the server refused.
	firstPause   = time.Second
	longestPause = 15 * time.Second
	refusedPause = time.Minute
)

// Report is everything that a node publishes.
type Report struct {
	Summary     Summary
	Certificate serving.Certificate
	Restart     Restart
	// Mounts is nil if no daemon has looked at them.
	Mounts *pods.MountStatus
	// Replacements are those that are not Ready.
	Replacements []pods.Replacement
}

// Publisher keeps the Node up to date. The zero value is ready, and a daemon
// keeps one for its lifetime.
type Publisher struct {
	// checked is when we last saw the Node hold what we remember.
	checked time.Time

	failure error
	pause   time.Duration
	retry   time.Time
}

// published is what was last published, so that an unchanged report needs no connection.
type published struct {
	Time time.Time `json:"time"`
	// Credentials is the kubeconfig's path. Identity changes if that file does, as at a new join.
	Credentials string               `json:"credentials"`
	Identity    string               `json:"identity"`
	Addresses   []corev1.NodeAddress `json:"addresses,omitempty"`
	Annotation  string               `json:"annotation"`
	Conditions  []condition          `json:"conditions"`
	Events      sentEvents           `json:"announced"`
	// Removed are the node's removed packages. One more is a reason to look at the Node.
	Removed []string `json:"removed,omitempty"`
}

// with returns what the Node will hold once the report is published.
func (m published) with(ctx context.Context, n Node, r Report, now time.Time) (next published, err error) {
	m.Identity = fmt.Sprintf("%q %q", n.Cluster.Kubeconfig.Value, n.Cluster.Node.Value)
	if info, err := os.Stat(m.Credentials); err == nil && info.Mode().IsRegular() {
		m.Identity += " " + info.ModTime().UTC().Format(time.RFC3339Nano)
	}
	m.Conditions = []condition{r.Summary.Bounded().condition(3), certificateCondition(r.Certificate.Check(now, m.Addresses))}
	if r.Mounts != nil {
		m.Conditions = append(m.Conditions, mountsCondition(r.Mounts))
	}
	m.Events, _ = m.Events.with(r, now)
	m.Removed = n.removedPackages(ctx)
	own := annotation{Package: n.Name, Summary: r.Summary}
	if n.By != n.Name {
		own.By = n.By
	}
	m.Annotation, err = own.encode()
	return m, err
}

// Publish writes what has changed. With no change it opens no connection,
// except to look at the Node every few minutes. With publishing off or no
// credentials at all, it does nothing. After a failure it pauses, and returns
// that failure meanwhile.
func (p *Publisher) Publish(ctx context.Context, n Node, r Report, now time.Time) error {
	if !n.Publish {
		return nil
	}
	if p.failure != nil && now.Before(p.retry) {
		return p.failure
	}
	err := p.publish(ctx, n, r, now)
	if err == nil || errors.Is(err, kube.ErrNoCredentials) {
		p.failure, p.pause = nil, 0
		return nil
	}
	limit := longestPause
	if !kube.Temporary(err) {
		limit = refusedPause
		err = hint.With(err, `"hook-sync doctor" says more; "publish: {enabled: false}" in the config turns this off`)
	}
	p.pause = min(max(2*p.pause, firstPause), limit)
	p.failure, p.retry = fmt.Errorf("the Node does not show this node's state yet: %w", err), now.Add(p.pause)
	return p.failure
}

func (p *Publisher) publish(ctx context.Context, n Node, r Report, now time.Time) error {
	saved, err := ReadSaved(n.State)
	if err != nil {
		return err
	}
	last := saved.Published
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	next, err := last.with(ctx, n, r, now)
	// A failure may have left part of another report on the Node.
	trusted := p.failure == nil && (now.Sub(last.Time).Abs() < recheck || now.Sub(p.checked) < recheck)
	if err != nil || trusted && reflect.DeepEqual(next, last) {
		return err
	}
	credentials, err := kube.FindCredentials(ctx, n.Cluster)
	if err != nil {
		return err
	}
	// Without the lock, a refresh and the daemon could both create the same Events.
	err = ChangeSaved(ctx, n.State, func(saved *Saved) error { return writeToNode(ctx, n, credentials, r, now, &saved.Published) })
	if err != nil {
		return err
	}
	p.checked = now
	return nil
}

// writeToNode publishes the report, and then brings memory up to date.
func writeToNode(ctx context.Context, n Node, credentials *kube.Credentials, r Report, now time.Time, memory *published) error {
	last := *memory
	node, err := openNode(ctx, n.Cluster, credentials)
	if err != nil {
		return err
	}
	defer node.client.Close()

	next := last
	next.Credentials, next.Addresses = credentials.Path, slices.Clone(node.Status.Addresses)
	if next, err = next.with(ctx, n, r, now); err != nil {
		return err
	}
	if err := node.publish(ctx, n, next, now); err != nil {
		return err
	}
	_, events := last.Events.with(r, now)
	if n.Package != "" {
		for i := range events {
			events[i].message = n.Package + ": " + events[i].message
		}
	}
	// Events that the server refuses are given up, not sent for ever.
	refused := node.createEvents(ctx, events, last.Time, now)
	if kube.Temporary(refused) || reflect.DeepEqual(next, last) {
		return refused
	}
	next.Time = now.UTC()
	*memory = next
	return refused
}
