package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// preview is the dry run. It makes the same plan as a real run, and lists the
// hooks and the pods that would follow from it.
func (j *job) preview(ctx context.Context, s revisionState) error {
	j.report.Notes = append(j.report.Notes, s.warnings...)
	if err := j.sync(ctx, s.now); err != nil {
		return err
	}
	if j.report.RevisionChanged || j.report.FirstInstall {
		j.noteOnce(j.Settings.newStore().Forecast()) // A revision is recorded even if the sync has nothing to write.
	}
	machine, d := j.Settings.Machine(), j.Settings.duty(ctx, &j.report.Plan)
	takesOver := j.Daemon && j.Settings.takesOver(d)
	if takesOver && d.by == status.BySnap {
		d.by = status.ByHookSync
	}
	var restart status.Restart
	restart.Pending = j.Settings.isPending() || j.report.RevisionChanged && (!machine.RunsOwnHooks() || machine.RestartsForSnap() || takesOver)
	d.describe(&restart)
	j.report.setRestart(restart)
	if !machine.RunsOwnHooks() && j.report.RevisionChanged {
		j.previewEvent(events.PostRefresh, nil)
	} else if s.now.Step == running {
		j.previewEvent(events.PostRefresh, j.Settings.finishedHooks(s.last))
	}
	if j.SkipReconcile {
		return nil
	}
	if !machine.RunsOwnHooks() {
		j.previewEvent(events.Reconcile, nil)
	}
	if restart.Pending && restart.Off == "" && !d.by.IsOther() {
		j.previewRestart(ctx, s, d)
	}
	if j.Settings.ConfigErr == nil {
		o := j.Settings.RestartOptions()
		o.DryRun, o.Timeout = pods.ClientDryRun, queryTimeout
		result, _, _ := pods.FollowUp(ctx, j.Settings.PodNode(), o) // With no API server, the real run would lift no cordon either.
		j.report.Uncordoned = result.Cordon == pods.CordonLifted
	}
	j.nameOtherStalePods(ctx)
	return nil
}

// previewRestart lists the pods that the settings choose. It runs no hook, and reads
// none as shell, so it only warns if a hook may choose others.
func (j *job) previewRestart(ctx context.Context, s revisionState, d duty) {
	certain := true
	if d.by == status.ByHook {
		var found []string
		found, certain = j.Settings.restartHooks(&j.report.Plan)
		if len(found) == 0 {
			j.note("no pod is listed: the restart is left to %s, which is not enabled", restartHookPath)
			return
		} else if !certain {
			j.note(`the restart is left to %s, which is not a copy of hook-sync's own hook, so that hook decides: the pods listed are those that "pods restart --if-pending" would choose`,
				report.Some(found, 3, len(found)))
		}
	}
	node, o := j.podNode(), j.Settings.RestartOptions()
	preview := previewStore{store: j.Settings.newStore()}
	preview.change, _ = j.Settings.currentChange(s.last)
	if j.report.RevisionChanged {
		preview.change, _ = j.Settings.currentChange(j.changed(s))
	} else {
		preview.obstacles.Hooks = preview.postRefreshObstacle(s.now.Step != done)
	}
	if j.Settings.Snap != nil && j.Settings.Given.From != "" {
		// "current" has not moved yet, so neither its time nor the pods' mounts show the upgrade.
		preview.change, node.DefaultPaths, node.NextRevision = s.now.change(time.Now()), nil, true
	} else if !j.Settings.Machine().RunsOwnHooks() {
		preview.obstacles.Elsewhere = j.Settings.SnapAboutToRestart()
	}
	node.Store, o.IfPending, o.DryRun = preview, true, pods.ClientDryRun
	result, err := pods.Restart(ctx, node, o)
	j.report.Pods = append(j.report.Pods, result.Pods...)
	j.noteOnce(result.Warnings...)
	if result.Slot == pods.SlotWaiting {
		j.report.RestartWaiting = result.Note
	}
	j.report.Changed = result.Changed
	j.report.RestartPending = err != nil || result.Slot == pods.SlotWaiting || slices.ContainsFunc(result.Pods, pods.Outcome.Remains)
	if err != nil && certain {
		j.report.fail(fmt.Errorf("cannot tell which pods would restart: %w", err))
	} else if err != nil {
		j.note("cannot tell which pods would restart: %v", err)
	}
}

// noteOnce is for the warnings that the sync, the record and the restart may each give.
func (j *job) noteOnce(warnings ...string) {
	for _, warning := range warnings {
		if warning != "" && !slices.Contains(j.report.Notes, warning) {
			j.report.Notes = append(j.report.Notes, warning)
		}
	}
}

func (j *job) previewEvent(event string, finished []stored.Text) {
	entries, err := j.report.Event(event)
	j.report.fail(err)
	j.report.Notes = append(j.report.Notes, events.Warnings(entries)...)
	for _, run := range events.Preview(entries) {
		if !slices.Contains(finished, stored.Text(run.Path)) {
			j.report.Runs = append(j.report.Runs, run)
		}
	}
}
