package agent

import (
	"context"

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
type Node struct{ *config.Settings }

// Cluster says how to find the credentials and the node's name.
func (s *Node) Cluster() kube.Options {
	return kube.Options{Machine: s.Machine(), Kubeconfig: kube.Choice(s.Kubeconfig), Node: kube.Choice(s.Node), Unattended: s.Unattended}
}

// PodNode describes this node to the pod commands.
func (s *Node) PodNode() pods.Node {
	n := pods.Node{Cluster: s.Cluster(), Store: store{s}, User: s.State, Snap: s.Snap, HostPaths: s.Restart.HostPaths, LeftToHost: s.pathsLeftToHost()}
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
