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
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/serving"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// observation is the node at one moment.
type observation struct {
	Report
	restart   Restart
	badConfig bool
	now       time.Time
}

// observer looks at the node. Comparing the hooks means hashing them all, so it
// keeps that result until a file that it depends on changes or it grows old.
type observer struct {
	hooks  Summary
	round  *pods.Round
	mounts *pods.MountRecord
	// fingerprint and expires say whether these three can be used again.
	fingerprint string
	expires     time.Time
}

// observe returns an error only if nothing can be said about the node. applied
// is nil, or the plan of a sync that has just ended.
func (v *observer) observe(ctx context.Context, n Node, applied *sync.Plan, now time.Time) (observation, error) {
	fingerprint := v.fingerprintOf(n, now)
	if applied != nil || fingerprint == "" || fingerprint != v.fingerprint || now.After(v.expires) {
		began := time.Now()
		if err := v.reload(ctx, n, applied); err != nil {
			return observation{}, err
		}
		// However many hooks there are, hashing them takes at most 1% of the time.
		v.fingerprint, v.expires = fingerprint, now.Add(max(time.Minute, 100*time.Since(began)))
	}
	o := observation{
		Report:  Report{Summary: v.hooks, Certificate: serving.Find(n.Cluster.Machine), Round: v.round, Mounts: v.mounts},
		restart: ReadRestart(n, v.round), badConfig: n.BadConfig, now: now,
	}
	failures, _ := n.FailedHooks() // status and doctor say so if they cannot be read.
	for _, f := range failures {
		o.Summary.FailedHooks = append(o.Summary.FailedHooks, string(f.Path))
		o.Summary.FailedSince = earliest(o.Summary.FailedSince, f.Since)
	}
	o.Summary = o.Summary.Bounded()
	o.Summary.RestartPending, o.Summary.RestartSince, o.Summary.RestartBlocked = o.restart.Pending, o.restart.Since, o.restart.blocker()
	if v.mounts != nil {
		o.Summary.StaleMounts, o.Summary.StalePods = v.mounts.Mounts, len(v.mounts.Pods)
	}
	o.Summary.RestartWaiting, o.Replacements = o.restart.waiting(), pods.LastReplacements(n.Tracker.State, now)
	for _, replacement := range o.Replacements {
		o.Summary.UnreadyReplacements = append(o.Summary.UnreadyReplacements, replacementName(replacement))
	}
	return o, nil
}

func (v *observer) reload(ctx context.Context, n Node, applied *sync.Plan) error {
	hooks, err := summarizeHooks(ctx, n, applied)
	if err != nil {
		return err
	}
	v.hooks = hooks.Bounded()
	v.round, _ = pods.ReadRound(n.Tracker.State)        // The restart reports a round that it cannot read.
	v.mounts, _ = pods.ReadMountRecord(n.Tracker.State) // The daemon does so for this record.
	return nil
}

// summarizeHooks fills in the part of a summary that is about the hooks.
func summarizeHooks(ctx context.Context, n Node, applied *sync.Plan) (Summary, error) {
	record, err := n.Tracker.Read()
	if errors.Is(err, stored.ErrNewer) {
		return Summary{}, err
	}
	if applied != nil {
		return summarizePlan(applied), nil
	}
	plan, err := n.Hooks.Plan(ctx)
	switch {
	case errors.Is(err, stored.ErrNewer), errors.Is(err, stored.ErrBusy):
		return Summary{}, err
	case err != nil:
		return Summary{Revision: record.Revision, Error: err.Error()}, nil //nolint:nilerr // The error is what there is to report.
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
	paths := []string{n.Tracker.State, n.Hooks.Shipped, n.Hooks.Installed}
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
