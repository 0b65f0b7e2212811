// Package status works out how this node is doing, and reports it on the Node
// object, to snapd and to Prometheus. It also reads every node's report back,
// for "hook-sync fleet". docs/reference/node-status.md gives the formats.
package status

import (
	"context"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/kube"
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

// Hooks are the hooks that a report is about.
type Hooks struct {
	// Shipped and Installed are the two folders.
	Shipped, Installed string
	// Plan returns what a sync would do. It writes nothing.
	Plan func(context.Context) (*sync.Plan, error)
	// Revision and Merge are the settings that change what Plan returns.
	Revision string
	Merge    bool
}

// Snapd is what a call to snapctl needs.
type Snapd struct {
	// Revision is that of the snap in which hook-sync runs.
	Revision string
	Environ  []string
}
