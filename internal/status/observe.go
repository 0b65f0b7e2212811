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
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/serving"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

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
