package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
)

// lookTimeout is the longest that anything but a restart waits for the API server.
var lookTimeout = kube.FixedTimeout(3 * time.Second)

// Snapshot returns how the node stands, from its files alone. It writes nothing. After
// an error it still has all that could be read.
func (s *Node) Snapshot(ctx context.Context) (status.Snapshot, error) {
	l, recordErr := s.readRecord()
	saved, savedErr := status.ReadSaved(s.State)
	change, _ := s.currentChange(l.Revision)
	snapshot := status.Snapshot{
		Revision: l.Revision.Revision, Previous: change.Previous, RefreshUnfinished: l.Revision.unfinished(),
		Restart: status.Restart{Status: saved.Restart, Marker: s.Marker}, Mounts: saved.Mounts, LastRefresh: saved.LastRefresh,
		Warnings: append(l.warnings, saved.Warnings...),
	}
	if saved.Mounts != nil && !s.daemonLock().InUse() {
		snapshot.Mounts = &pods.MountStatus{Error: "the daemon is not running", Stopped: saved.Mounts.Stopped}
	}
	if r := &snapshot.Restart; s.isPending() {
		r.Since, r.Pending = s.pending()
		r.Begun = l.Round.IsFor(change) && r.Round == l.Round.Key
		s.duty(ctx, nil).describe(r)
	}
	return snapshot, cmp.Or(recordErr, savedErr)
}

// LiveSnapshot is Snapshot for a person who asks. It also asks the API server about any
// replacement that is awaited, and says who would do a restart even if none is pending.
func (s *Node) LiveSnapshot(ctx context.Context) (status.Snapshot, error) {
	snapshot, err := s.Snapshot(ctx)
	r, o := &snapshot.Restart, s.RestartOptions()
	if !r.Pending {
		s.duty(ctx, nil).describe(r)
	}
	o.DryRun, o.Timeout = pods.ClientDryRun, lookTimeout
	if _, now, err := pods.FollowUp(ctx, s.PodNode(), o); err == nil { // Otherwise the last look stands.
		r.Awaited, r.Upgraded = now.Awaited, now.Upgraded
	}
	if r.Pending && r.By == status.ByOperator {
		o.IfPending = true
		result, _ := pods.Restart(ctx, s.PodNode(), o) // Without the names, the command is still of use.
		for _, p := range result.Pods {
			if p.Action != pods.Skip {
				r.Stale = append(r.Stale, p.Namespace+"/"+p.Name)
			}
		}
	}
	return snapshot, err
}

// HasNoRestartHook reports whether the restart is left to the hooks, and none that may do it is enabled.
func (s *Node) HasNoRestartHook(ctx context.Context) bool {
	plan, err := s.PlanSync(ctx, nil)
	if err != nil || s.duty(ctx, plan).by != status.ByHook {
		return false
	}
	found, _ := s.restartHooks(plan)
	return len(found) == 0
}

// RolloutWait says what the pending restart waits for, if that is normal during a rollout.
func (s *Node) RolloutWait(ctx context.Context) string {
	snapshot, _ := s.Snapshot(ctx) // The restart reports what cannot be read.
	return snapshot.Restart.Waiting(time.Now())
}
