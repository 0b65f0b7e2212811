package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

const (
	// recheck is how long we trust that the Node still holds what we put there.
	// One that was deleted and registered again has lost it.
	recheck = 10 * time.Minute
	// The pause after a failure doubles up to a limit, which is longer if the server refused.
	firstPause   = time.Second
	longestPause = 15 * time.Second
	refusedPause = time.Minute
)

// publisher keeps the Node up to date.
type publisher struct {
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

// with returns what the Node will hold once an observation is published, and the Events to send with it.
func (m published) with(ctx context.Context, n Node, o observation) (next published, events []event) {
	m.Identity = fmt.Sprintf("%q %q", n.Cluster.Kubeconfig.Value, n.Cluster.Node.Value)
	if info, err := os.Stat(m.Credentials); err == nil && info.Mode().IsRegular() {
		m.Identity += " " + info.ModTime().UTC().Format(time.RFC3339Nano)
	}
	m.Conditions = []condition{o.summary.condition(3), certificateCondition(o.certificate.Check(o.now, m.Addresses))}
	if o.Mounts != nil {
		m.Conditions = append(m.Conditions, mountsCondition(o.Mounts))
	}
	own := annotation{Package: n.Name, Summary: o.summary}
	if n.By != n.Name {
		own.By = n.By
	}
	m.Annotation, m.Removed = own.encode(), n.removedPackages(ctx)
	m.Events, events = m.Events.with(o)
	return m, events
}

// publish writes what has changed. With no change it opens no connection,
// except to look at the Node every few minutes. With publishing off or no
// credentials at all, it does nothing. After a failure it pauses, and returns
// that failure meanwhile.
func (p *publisher) publish(ctx context.Context, n Node, o observation) error {
	if !n.Publish {
		return nil
	}
	if p.failure != nil && o.now.Before(p.retry) {
		return p.failure
	}
	err := p.writeIfChanged(ctx, n, o)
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
	p.failure, p.retry = fmt.Errorf("the Node does not show this node's state yet: %w", err), o.now.Add(p.pause)
	return p.failure
}

func (p *publisher) writeIfChanged(ctx context.Context, n Node, o observation) error {
	saved, err := ReadSaved(n.State)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	// A failure may have left part of another report on the Node.
	trusted := p.failure == nil && (o.now.Sub(saved.Published.Time).Abs() < recheck || o.now.Sub(p.checked) < recheck)
	if next, _ := saved.Published.with(ctx, n, o); trusted && reflect.DeepEqual(next, saved.Published) {
		return nil
	}
	credentials, err := kube.FindCredentials(ctx, n.Cluster)
	if err != nil {
		return err
	}
	client, err := kube.Connect(credentials)
	if err != nil {
		return err
	}
	defer client.Close()
	// Without the lock, a refresh and the daemon could both create the same Events.
	err = ChangeSaved(ctx, n.State, func(saved *Saved) error {
		// Another package may write to the Node at the same time.
		return retry.RetryOnConflict(retry.DefaultRetry, func() error { return saved.Published.write(ctx, client, n, o) })
	})
	if err == nil {
		p.checked = o.now
	}
	return err
}

// write publishes an observation, and then brings m up to date.
func (m *published) write(ctx context.Context, client *kube.Client, n Node, o observation) error {
	name, err := client.NodeName(ctx, n.Cluster)
	if err != nil {
		return err
	}
	node := ownNode{client: client}
	if node.Node, err = client.FindNode(ctx, name); node.Node == nil {
		return cmp.Or(err, fmt.Errorf("these credentials may not get node %q", name.Name))
	}
	next := *m
	next.Credentials, next.Addresses = client.Credentials.Path, slices.Clone(node.Status.Addresses)
	next, events := next.with(ctx, n, o)
	if err := node.update(ctx, n, next, o.now); err != nil {
		return err
	}
	// Events that the server refuses are given up, not sent for ever.
	err = node.createEvents(ctx, n.Package, events, m.Time, o.now)
	if !kube.Temporary(err) && !reflect.DeepEqual(next, *m) {
		next.Time = o.now.UTC()
		*m = next
	}
	return err
}
