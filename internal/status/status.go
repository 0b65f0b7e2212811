// Package status works out how this node is doing, and reports it on the Node
// object, to snapd and to Prometheus. It also reads every node's report back,
// for "hook-sync fleet". docs/reference/node-status.md gives the formats.
package status

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/edits"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/serving"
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

// observation is all that is reported of the node, at one moment.
type observation struct {
	Snapshot
	summary     Summary
	certificate serving.Certificate
	badConfig   bool
	now         time.Time
}

// observer looks at the node. Comparing the hooks means hashing them all, so it
// keeps that result until a file that it depends on changes or it grows old.
type observer struct {
	hooks Summary
	// fingerprint and expires say whether hooks can be used again.
	fingerprint string
	expires     time.Time
}

// observe returns an error only if nothing can be said about the node. applied
// is nil, or the plan of a sync that has just ended.
func (v *observer) observe(ctx context.Context, n Node, applied *sync.Plan, now time.Time) (observation, error) {
	snapshot, err := n.Snapshot(ctx)
	if errors.Is(err, stored.ErrNewer) {
		return observation{}, err
	}
	fingerprint := v.fingerprintOf(n, now)
	if applied != nil || fingerprint == "" || fingerprint != v.fingerprint || now.After(v.expires) {
		began := time.Now()
		hooks, err := summarizeHooks(ctx, n, applied, snapshot.Revision)
		if err != nil {
			return observation{}, err
		}
		v.hooks = hooks.bounded()
		// However many hooks there are, hashing them takes at most 1% of the time.
		v.fingerprint, v.expires = fingerprint, now.Add(max(time.Minute, 100*time.Since(began)))
	}
	s, restart := v.hooks, snapshot.Restart
	failures, _ := n.FailedHooks() // status and doctor say so if they cannot be read.
	for _, f := range failures {
		s.FailedHooks, s.FailedSince = append(s.FailedHooks, string(f.Path)), earliest(s.FailedSince, f.Since)
	}
	s.RestartPending, s.RestartSince, s.RestartBlocked = restart.Pending, restart.Since, restart.blocker(now)
	// This leaves out the nodes that hold the slots. Otherwise every waiting node would
	// write to its Node each time that a slot changes hands.
	s.RestartWaiting = rollout.WithoutHolders(restart.Waiting(now))
	s.PreviousRevision, s.StopsRollout = snapshot.Previous, restart.stopsRollout(now, s.FailedHooks)
	for _, replacement := range restart.Replacements(now) {
		s.UnreadyReplacements = append(s.UnreadyReplacements, replacementName(replacement))
	}
	if m := snapshot.Mounts; m != nil {
		s.StaleMounts, s.StalePods = m.Mounts, len(m.Pods)
		if m.Watching {
			s.MountsChecked, s.MountsError = m.Error == "", m.Error
		}
	}
	return observation{Snapshot: snapshot, summary: s.bounded(), certificate: serving.Find(n.Cluster.Machine), badConfig: n.BadConfig, now: now}, nil
}

// summarizeHooks fills in the part of a summary that is about the hooks.
func summarizeHooks(ctx context.Context, n Node, applied *sync.Plan, revision string) (Summary, error) {
	if applied != nil {
		return summarizePlan(applied), nil
	} else if n.Hooks.None() {
		return Summary{}, nil
	}
	plan, err := n.Hooks.Plan(ctx)
	switch {
	case errors.Is(err, stored.ErrNewer), errors.Is(err, stored.ErrBusy):
		return Summary{}, err
	case err != nil:
		return Summary{Revision: revision, Error: err.Error()}, nil //nolint:nilerr // The error is what there is to report.
	}
	summary := summarizePlan(plan)
	summary.Changes = plan.Changes()
	return summary, nil
}

func summarizePlan(plan *sync.Plan) Summary {
	summary := Summary{Revision: plan.Revision, Conflicts: plan.Conflicts()}
	if all, known := plan.Edits(); known {
		summary.Edits = edits.Digest(all)
	}
	for _, item := range plan.Items {
		if item.Overwritten != 0 {
			summary.Overwritten++
		}
	}
	return summary
}

// fingerprintOf lists the times and sizes of the files whose change should be
// seen at once. The state folder stands for all stored files, because each is
// replaced by a rename there. Just after a change, a second change could get the
// same time, so the result is then empty and nothing is reused.
func (v *observer) fingerprintOf(n Node, now time.Time) string {
	paths := []string{n.State, n.Hooks.Shipped, n.Hooks.Installed}
	for _, hook := range v.hooks.Conflicts {
		paths = append(paths, filepath.Join(n.Hooks.Installed, hook))
	}
	var text strings.Builder
	fmt.Fprintln(&text, n.Hooks.Revision, n.Hooks.Merge, n.Hooks.Shipped)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			if now.Sub(info.ModTime()).Abs() < time.Second {
				return ""
			}
			fmt.Fprintln(&text, path, info.ModTime().UnixNano(), info.Size())
		}
	}
	return text.String()
}
