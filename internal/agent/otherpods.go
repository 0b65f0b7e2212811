package agent

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

// otherPodsTimeout is the longest that nameOtherStalePods waits for the API server.
var otherPodsTimeout = kube.FixedTimeout(3 * time.Second)

// nameOtherStalePods reports the pods that hold a stale mount, and that this
// refresh does not restart. It says nothing if it cannot find out: inside a
// snap's post-refresh hook, the API server is always down.
func (j *job) nameOtherStalePods(ctx context.Context) {
	if pods.NoPodRunsHere() {
		return
	}
	found, err := pods.InspectMounts(ctx, j.podNode(j.Settings), pods.Options{Concurrency: 1, Timeout: otherPodsTimeout})
	if err != nil {
		return
	}
	j.report.Mounts = slices.DeleteFunc(mounts.With(mounts.Stale, found.Mounts), func(f mounts.Finding) bool {
		return slices.ContainsFunc(j.report.Pods, func(o pods.Outcome) bool { return o.UID == f.UID && o.Action != pods.Skip })
	})
	if names := mounts.Pods(j.report.Mounts); len(names) > 0 {
		j.note(`this refresh does not restart %s with a stale mount: %s; see "hook-sync pods stale"`,
			report.Count(len(names), "pod"), report.Some(names, 10, len(names)))
	}
}

// podNode describes the node as it is after the sync. In a dry run that is not
// yet so, and a pod that mounts a single hook would seem fresh.
func (j *job) podNode(s *Node) pods.Node {
	n := s.PodNode()
	if j.DryRun {
		n.AfterSync = mountsAfter(files.Resolve(s.Hooks), j.report.Items)
	}
	return n
}

// mountsAfter gives the status that a mount of each hook would have once the sync has changed that hook.
func mountsAfter(folder string, items []sync.Item) map[string]mounts.Status {
	after := map[string]mounts.Status{}
	for _, item := range items {
		switch {
		case item.Action == sync.Remove:
			after[filepath.Join(folder, item.Path)] = mounts.Unknown
		case item.Action == sync.Rename:
			after[filepath.Join(folder, item.From)] = mounts.Unknown
		case item.Action == sync.Update, item.Action == sync.Merge, item.Restored:
			after[filepath.Join(folder, item.Path)] = mounts.Stale
		}
	}
	return after
}
