package agent

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

// nameOtherStalePods reports the pods that hold a stale mount, and that this
// refresh does not restart. It says nothing if it cannot find out: inside a
// snap's post-refresh hook, the API server is always down.
func (j *job) nameOtherStalePods(ctx context.Context) {
	if j.SkipReconcile || pods.NoPodRunsHere() {
		return
	}
	found, err := pods.InspectMounts(ctx, j.podNode(), pods.Options{Concurrency: 1, Timeout: queryTimeout})
	if err != nil {
		return
	}
	restart := j.report.Restart
	j.report.Mounts = slices.DeleteFunc(mounts.With(mounts.Stale, found.Mounts), func(f mounts.Finding) bool {
		// A round that has not begun may still take the pod.
		isDue := restart.Pending && restart.Off == "" && !restart.Begun && len(j.report.Pods) == 0 && slices.Contains(found.Watched, f.UID)
		return isDue || slices.ContainsFunc(restart.Targets, func(t pods.TargetStatus) bool { return t.UID == f.UID && t.Action != pods.Skip }) ||
			slices.ContainsFunc(j.report.Pods, func(o pods.Outcome) bool { return o.UID == f.UID && o.Action != pods.Skip })
	})
	if names := mounts.Pods(j.report.Mounts); len(names) > 0 {
		j.note(`this refresh does not restart %s with a stale mount: %s; see "hook-sync pods stale"`,
			report.Count(len(names), "pod"), report.Some(names, 10, len(names)))
	}
}

// podNode describes the node as it is after the sync. In a dry run that is not
// yet so, and a pod that mounts a single hook would seem fresh.
func (j *job) podNode() pods.Node {
	n := j.Settings.PodNode()
	if j.DryRun {
		n.AfterSync = mountsAfter(files.Resolve(j.Settings.Hooks), j.report.Items)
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
