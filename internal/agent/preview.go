package agent

import (
	"context"
	"slices"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/revision"
)

// preview is the dry run. It makes the same plan as a real run, and lists the
// hooks and the pods that would follow from it.
func (j *job) preview(ctx context.Context, s revisionState) error {
	j.noteLostRecord(s)
	if err := j.sync(ctx, s.now); err != nil {
		return err
	}
	j.forecastRecord()
	machine := j.Settings.Machine()
	_, j.report.RestartPending = j.tracker.Pending()
	if machine.RunsOwnHooks() {
		j.report.RestartPending = j.report.RestartPending || j.report.RevisionChanged && machine.IsWorker()
		if !j.SkipReconcile && (machine.IsWorker() || j.Settings.RestartOff() != "") {
			j.previewPods(ctx, s, restartCall{options: j.Settings.RestartOptions()})
		}
		return nil
	}
	j.report.RestartPending = j.report.RestartPending || j.report.RevisionChanged
	if j.report.RevisionChanged || s.now.Step == revision.Running {
		j.previewEvent(events.PostRefresh, func(hook string) bool { return s.now.Step == revision.Running && s.last.HasRun(hook) })
	}
	if j.SkipReconcile {
		return nil
	}
	j.previewEvent(events.Reconcile, func(string) bool { return false })
	switch hooks, off := j.restartHooks(ctx), j.Settings.RestartOff(); {
	case len(hooks) > 0:
		j.previewHooksPods(ctx, s, hooks)
	case j.Settings.RestartsWithoutHook():
		j.previewPods(ctx, s, restartCall{options: j.Settings.RestartOptions()})
	case !j.report.RestartPending:
	case off != "":
		j.note("%s", RestartOffNote(off))
	default:
		j.note(`no pod is listed: none of the hooks that would run calls "pods restart"`)
	}
	return nil
}

// forecastRecord warns if a new revision could not be recorded. A refresh writes
// that down even when the sync has nothing to write.
func (j *job) forecastRecord() {
	if !j.report.RevisionChanged && !j.report.FirstInstall {
		return
	}
	const recordSize = 512
	warning := files.Forecast(files.Writes{Dir: j.Settings.State, Sizes: []int64{recordSize}})
	if warning != "" && !slices.Contains(j.report.Notes, warning) {
		j.report.Notes = append(j.report.Notes, warning)
	}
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
