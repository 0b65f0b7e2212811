// Package status works out how this node is doing, and reports it on the Node
// object, to snapd and to Prometheus. It also reads every node's report back,
// for "hook-sync fleet". docs/reference/node-status.md gives the formats.
package status

import (
	"context"
	"errors"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// Node says where to look at this node, and where to report on it.
type Node struct {
	// Name tells this package's report from those of the node's other packages.
	Name string
	// By is the Name of the snap that looks after this package, if one does.
	By string
	// Package is set for a host package other than hook-sync. It labels metrics and Events.
	Package string
	Cluster kube.Options
	// State is the state folder.
	State string
	Hooks Hooks
	// Snapshot returns how the node stands. It writes nothing, and opens no connection.
	Snapshot  func(context.Context) (Snapshot, error)
	BadConfig bool

	// Publish asks for the report on the Node object.
	Publish bool
	// MetricsFile is empty if no metrics are wanted.
	MetricsFile string
	// Snapd is nil unless hook-sync runs in a snap, whose health it then sets.
	Snapd *Snapd
}

// FailedHooks lists the hooks whose last run failed.
func (n Node) FailedHooks() ([]events.Failure, error) {
	return events.Failures(n.Hooks.Installed, n.State)
}

// Hooks are the hooks that a report is about. The DaemonSet has the zero value.
type Hooks struct {
	// Shipped and Installed are the two folders.
	Shipped, Installed string
	// Plan returns what a sync would do. It writes nothing.
	Plan func(context.Context) (*sync.Plan, error)
	// Revision and Merge are the settings that change what Plan returns.
	Revision string
	Merge    bool
}

// None reports whether there are no hooks to report on.
func (h Hooks) None() bool { return h.Plan == nil }

// Snapd is what a call to snapctl needs.
type Snapd struct {
	// Revision is that of the snap in which hook-sync runs.
	Revision string
	Environ  []string
}

// waitTimeout bounds each wait for another process, and for the API server.
var waitTimeout = kube.FixedTimeout(3 * time.Second)

// Reporter reports this node's state. The zero value is ready, and a daemon
// keeps one for its lifetime.
type Reporter struct {
	observer  observer
	publisher publisher
	// healthSet is when the snap's health was last set although it had not changed.
	healthSet time.Time
}

// Report brings the metrics file, the snap's health and the Node up to date, and
// returns an error for each that it could not. If nothing has changed, or with state of a
// newer schema, it writes nothing. applied, if not nil, is the plan of a sync
// that has just ended, so that the hooks need not be hashed again.
func (r *Reporter) Report(ctx context.Context, n Node, applied *sync.Plan) []error {
	return r.reportAt(ctx, n, applied, time.Now())
}

func (r *Reporter) reportAt(ctx context.Context, n Node, applied *sync.Plan, now time.Time) (failures []error) {
	if n.MetricsFile == "" && n.Snapd == nil && !r.canPublish(ctx, n) {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, waitTimeout)
	o, err := r.observer.observe(waiting, n, applied, now)
	cancel()
	if errors.Is(err, stored.ErrNewer) {
		return nil // The refresh has said so.
	} else if err != nil {
		return []error{err}
	}
	for _, err := range []error{writeMetrics(ctx, n, o), r.updateHealth(ctx, n, o.snapHealth(), now), r.publisher.publish(ctx, n, o)} {
		if err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// canPublish reports whether there may be a Node to write to. A machine without
// credentials has none, and then the hooks need not be hashed at all. Once they
// have been, it does not look for credentials again: the publisher does that.
func (r *Reporter) canPublish(ctx context.Context, n Node) bool {
	if !n.Publish || !r.observer.expires.IsZero() {
		return n.Publish
	}
	_, err := kube.FindCredentials(ctx, n.Cluster)
	return !errors.Is(err, kube.ErrNoCredentials)
}
