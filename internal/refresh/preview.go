package refresh

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/sync"
)

// preview is the dry run. It makes the same plan as a real run, and lists the
// hooks and the pods that would follow from it.
func (j *job) preview(ctx context.Context, s revisionState) error {
	if s.damaged != nil {
		j.report.Notes = append(j.report.Notes, fmt.Sprintf("%v; it counts as no record, and a refresh sets it aside", s.damaged))
	}
	if err := j.sync(ctx, s.now); err != nil {
		return err
	}
	machine := j.Settings.Machine()
	_, j.report.RestartPending = j.tracker.Pending()
	restarts := false
	if machine.RunsOwnHooks() {
		restarts = machine.IsWorker()
	} else {
		j.report.RestartPending = j.report.RestartPending || j.report.RevisionChanged
		if j.report.RevisionChanged || s.now.Step == revision.Running {
			j.previewEvent(events.PostRefresh, func(hook string) bool { return s.now.Step == revision.Running && s.last.HasRun(hook) })
		}
		j.previewEvent(events.Reconcile, func(string) bool { return false })
		restarts = slices.ContainsFunc(j.report.Runs, func(run events.Run) bool { return j.restartsPods(ctx, run) })
	}
	switch off := j.Settings.RestartOff(); {
	case !j.report.RestartPending:
	case off != "":
		j.report.Notes = append(j.report.Notes, "no pod is restarted: "+off)
	case restarts:
		j.previewPods(ctx, s)
	case !machine.RunsOwnHooks():
		j.report.Notes = append(j.report.Notes, `no pod is listed: none of the hooks that would run calls "pods restart"`)
	}
	return nil
}

func (j *job) previewEvent(event string, hasRun func(hook string) bool) {
	entries, err := j.report.Event(event)
	j.report.fail(err)
	j.report.Notes = append(j.report.Notes, events.Warnings(entries)...)
	for _, run := range events.Preview(entries) {
		if !hasRun(run.Path) {
			j.report.Runs = append(j.report.Runs, run)
		}
	}
}

// restartsPods reports whether a hook that would run asks for the restart. It is
// a hook's job, so with that hook disabled or deleted no pod restarts.
func (j *job) restartsPods(ctx context.Context, run events.Run) bool {
	if run.Outcome != events.WouldRun {
		return false
	}
	if !slices.ContainsFunc(j.report.Items, func(item sync.Item) bool { return item.Path == run.Path && item.Action.Changes() }) {
		script, _ := files.ReadFile(afero.NewOsFs(), filepath.Join(j.Settings.Hooks, run.Path), 1<<20)
		return AsksForRestart(script)
	}
	compared, err := sync.Compare(ctx, j.syncOptions, run.Path)
	if err != nil {
		return false
	}
	c := compared[0]
	if edited := c.Installed.Kind == sync.File && c.Installed.Sum != c.Recorded.Sum; edited {
		return AsksForRestart(c.Installed.Data)
	}
	return AsksForRestart(c.Shipped.Data)
}

// AsksForRestart reports whether a hook restarts pods, as far as its text shows.
func AsksForRestart(script []byte) bool {
	for line := range bytes.Lines(script) {
		line = bytes.TrimSpace(line)
		if !bytes.HasPrefix(line, []byte("#")) && (bytes.Contains(line, []byte("pods restart")) || bytes.Contains(line, []byte("kill-host-pods"))) {
			return true
		}
	}
	return false
}
