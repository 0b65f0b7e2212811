package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// ownNode is this machine's Node as the server has it. Its methods write only what differs.
type ownNode struct {
	*corev1.Node
	client *kube.Client
}

// update writes one package's report, and what sums up all of them.
func (n *ownNode) update(ctx context.Context, local Node, next published, now time.Time) error {
	all := map[string]string{}
	maps.Copy(all, n.Annotations)
	all[annotationKey(local.Name)] = next.Annotation
	wanted := map[string]*string{annotationKey(local.Name): &next.Annotation}
	var reports []PackageReport
	for _, r := range packageReports(all) {
		if local.isAbandoned(r, next.Removed) {
			wanted[r.key] = nil
		} else {
			reports = append(reports, r)
		}
	}
	sum := annotation{Summary: sumUp(reports)}
	for _, r := range reports {
		sum.Packages = append(sum.Packages, r.Name)
	}
	wanted[Annotation] = new(sum.encode())
	annotateErr := n.annotate(ctx, wanted)
	if apierrors.IsConflict(annotateErr) {
		return annotateErr
	}
	return cmp.Or(annotateErr, n.setConditions(ctx, n.sharedConditions(next.Conditions, reports), now))
}

// sharedConditions adjusts one package's conditions to what the others have reported. All but
// HooksInSync are about the whole node, and another package may know what this one cannot find out.
func (n *ownNode) sharedConditions(own []condition, reports []PackageReport) (shared []condition) {
	knownToOthers := map[corev1.NodeConditionType]bool{
		MountsFresh:             sumUp(reports).MountsChecked,
		ServingCertificateValid: len(reports) > 1 && conditionOf(n.Node, ServingCertificateValid).Type != "",
	}
	for _, c := range own {
		if c.Type == HooksInSync {
			shared = append(shared, hooksCondition(reports))
		} else if c.Status != corev1.ConditionUnknown || !knownToOthers[c.Type] {
			shared = append(shared, c)
		}
	}
	return shared
}

type nodePatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		// Annotations has nil for one that is to be removed.
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []corev1.NodeCondition `json:"conditions"`
	} `json:"status,omitzero"`
}

// patch is refused if the Node has changed since we worked out what it lacks.
func (n *ownNode) patch(ctx context.Context, change nodePatch, subresource ...string) error {
	change.Metadata.ResourceVersion = n.ResourceVersion
	body, _ := json.Marshal(change) // Strings and times of our own always encode.
	node, err := n.client.PatchNode(ctx, n.Name, body, false, subresource...)
	if err == nil {
		n.Node = node
	}
	return kube.Cause(err)
}

func (n *ownNode) annotate(ctx context.Context, wanted map[string]*string) error {
	maps.DeleteFunc(wanted, func(key string, value *string) bool { return value != nil && n.Annotations[key] == *value })
	if len(wanted) == 0 {
		return nil
	}
	var change nodePatch
	change.Metadata.Annotations = wanted
	if err := n.patch(ctx, change); err != nil {
		return fmt.Errorf("cannot annotate node %q: %w", n.Name, err)
	}
	return nil
}

func (n *ownNode) setConditions(ctx context.Context, wanted []condition, now time.Time) error {
	var changed []corev1.NodeCondition
	for _, want := range wanted {
		c := conditionOf(n.Node, want.Type)
		if (condition{c.Type, c.Status, c.Reason, c.Message}) == want {
			continue
		}
		if c.Status != want.Status {
			c.LastTransitionTime = metav1.NewTime(now)
		}
		c.Type, c.Status, c.Reason, c.Message, c.LastHeartbeatTime = want.Type, want.Status, want.Reason, want.Message, metav1.NewTime(now)
		changed = append(changed, c)
	}
	if len(changed) == 0 {
		return nil
	}
	var change nodePatch
	change.Status.Conditions = changed
	if err := n.patch(ctx, change, "status"); err != nil {
		return fmt.Errorf("cannot set the conditions of node %q: %w", n.Name, err)
	}
	return nil
}
