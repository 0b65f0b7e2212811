package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/sync"
)

// Node is this node in one layout. The packages that do the work do not see the
// settings. Each gets the few values that it needs from one of Node's methods.
type Node struct {
	*config.Settings
	// cache is set only in a daemon.
	cache *restartHookCache
}

// Cluster says how to find the credentials and the node's name.
func (s *Node) Cluster() kube.Options {
	return kube.Options{Machine: s.Machine(), Kubeconfig: kube.Choice(s.Kubeconfig), Node: kube.Choice(s.Node), Unattended: s.Unattended}
}

// PodNode describes this node to the pod commands.
func (s *Node) PodNode() pods.Node {
	n := pods.Node{Cluster: s.Cluster(), Store: s.newStore(), User: s.State, Snap: s.Snap, HostPaths: s.Restart.HostPaths, LeftToHost: s.pathsLeftToHost()}
	if s.Snap != nil {
		n.User = s.Snap.OnHost(s.State)
	}
	if s.Given.HostPaths == nil {
		n.DefaultPaths = s.OwnHostPaths()
	}
	return n
}

// RestartOptions returns the options for a restart that no flag adjusts.
func (s *Node) RestartOptions() pods.RestartOptions {
	return pods.RestartOptions{
		Options: pods.Options{GracePeriod: -1, Concurrency: s.Restart.Concurrency, Timeout: s.Restart.Timeout},
		Cordon:  s.Restart.Cordon,
	}
}

// Pass describes one run of an event's hooks. waiting, if it is not nil, is
// told who holds a lock during a long wait.
func (s *Node) Pass(event string, waiting func(holder string)) events.Pass {
	pass := events.Pass{
		Event: event, Folders: s.SyncFolders(waiting), Env: s.HookEnviron(event), Nested: s.Event != "",
		Marker: s.Marker, RestartTimeout: s.Restart.Timeout,
	}
	switch {
	case s.runsInSnap() && s.Refreshing:
		pass.InSnap = events.SnapRefresh
	case s.runsInSnap():
		pass.InSnap = events.SnapCommand
	}
	return pass
}

// StatusNode describes this node to the code that reports on it and checks it.
func (s *Node) StatusNode() status.Node {
	n := status.Node{
		Cluster: s.Cluster(), State: s.State, Snapshot: s.Snapshot, BadConfig: s.ConfigErr != nil,
		Name: s.ReportName(), By: s.ReportingSnap(), Package: s.Package, Publish: s.Publish.Enabled, MetricsFile: s.MetricsFile,
		Hooks: status.Hooks{
			Shipped: s.Defaults, Installed: s.Hooks, Revision: s.Revision, Merge: s.Sync.Merge,
			Plan: func(ctx context.Context) (*sync.Plan, error) { return s.PlanSync(ctx, nil) },
		},
	}
	if s.IsDaemonSet() {
		n.Hooks = status.Hooks{}
	}
	if s.runsInSnap() && s.Package == "" {
		n.Snapd = &status.Snapd{Revision: s.Process.Getenv("SNAP_REVISION"), Environ: s.Process.Environ}
	}
	return n
}

// runsInSnap reports whether this process belongs to a snap, and so may call snapctl.
// That includes our own snap when it looks after another. A $SNAP that leaked from a
// terminal does not count.
func (s *Node) runsInSnap() bool {
	if s.Snap != nil && !s.Snap.Outside {
		return true
	}
	mount := s.Process.Getenv("SNAP")
	return mount != "" && files.Inside(s.Process.Executable, mount)
}

// queryTimeout is the longest that anything but a restart waits for the API server.
var queryTimeout = kube.FixedTimeout(3 * time.Second)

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
	o.DryRun, o.Timeout = pods.ClientDryRun, queryTimeout
	if _, now, err := pods.FollowUp(ctx, s.PodNode(), o); err == nil { // Otherwise the last look stands.
		r.Awaited, r.Upgraded = now.Awaited, now.Upgraded
	}
	if r.Pending && r.By == status.ByOperator {
		o.IfPending = true
		result, _ := pods.Restart(ctx, s.PodNode(), o) // Without the names, the command is still of use.
		for _, p := range result.Pods {
			if p.Action != pods.Skip {
				r.OperatorsPods = append(r.OperatorsPods, p.Namespace+"/"+p.Name)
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
