package refresh

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/sync"
)

// preview is the dry run. It takes the same step from the same plan.
func (j *job) preview(ctx context.Context, s sighting) error {
	if s.damaged != nil {
		j.report.Notes = append(j.report.Notes, fmt.Sprintf("%v; it counts as no record, and a refresh sets it aside", s.damaged))
	}
	if err := j.sync(ctx, s.now); err != nil {
		return err
	}
	snap := j.Settings.Snap
	_, j.report.RestartPending = j.tracker.Pending()
	restarts := false
	if snap.RunsOwnHooks() {
		restarts = snap.Worker()
	} else {
		j.report.RestartPending = j.report.RestartPending || j.report.RevisionChanged
		if j.report.RevisionChanged || s.now.Step == revision.Running {
			j.previewEvent(events.PostRefresh, func(hook string) bool { return s.now.Step == revision.Running && s.last.HasRun(hook) })
		}
		j.previewEvent(events.Reconcile, func(string) bool { return false })
		restarts = slices.ContainsFunc(j.report.Runs, j.restartsPods)
	}
	switch off := j.Settings.RestartOff(); {
	case !j.report.RestartPending:
	case off != "":
		j.report.Notes = append(j.report.Notes, "no pod is restarted: "+off)
	case restarts:
		j.previewPods(ctx, s)
	case !snap.RunsOwnHooks():
		j.report.Notes = append(j.report.Notes, `no pod is listed: none of the hooks that would run calls "pods restart"`)
	}
	return nil
}

func (j *job) previewEvent(event string, hasRun func(hook string) bool) {
	entries, err := j.report.Event(event)
	j.report.fail(err)
	for _, run := range events.Preview(entries) {
		if !hasRun(run.Path) {
			j.report.Runs = append(j.report.Runs, run)
		}
	}
}

// restartsPods reports whether a hook that would run asks for the restart. It is
// a hook's job, so with that hook disabled or deleted no pod restarts.
func (j *job) restartsPods(run events.Run) bool {
	if run.Outcome != events.WouldRun {
		return false
	}
	installed, fromPackage := run.Path, false
	if i := slices.IndexFunc(j.report.Items, func(item sync.Item) bool { return item.Path == run.Path }); i >= 0 {
		item := j.report.Items[i]
		if fromPackage = item.Action.Changes(); item.From != "" {
			installed = item.From
		}
	}
	if fromPackage {
		return asksForRestart(j.files.Shipped.Content(run.Path))
	}
	return asksForRestart(os.OpenFile(filepath.Join(j.Settings.Hooks, installed), os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

func asksForRestart(file io.ReadCloser, err error) bool {
	if err != nil {
		return false
	}
	defer file.Close()
	script, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	for line := range bytes.Lines(script) {
		line = bytes.TrimSpace(line)
		if !bytes.HasPrefix(line, []byte("#")) && (bytes.Contains(line, []byte("pods restart")) || bytes.Contains(line, []byte("kill-host-pods"))) {
			return true
		}
	}
	return false
}
