package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/sync"
)

// restartHook is a hook that would run, and whose text asks for a restart.
type restartHook struct {
	path   string
	script []byte
	// shipped is set if the script is the package's own.
	shipped bool
}

// restartHooks finds the hooks that would restart pods. The restart is a hook's
// job, so with that hook disabled or deleted no pod restarts.
func (j *job) restartHooks(ctx context.Context) (found []restartHook) {
	changing := map[string]bool{}
	for _, item := range j.report.Items {
		changing[item.Path] = item.Action.Changes() || item.Restored
	}
	for _, run := range j.report.Runs {
		if run.Outcome != events.WouldRun {
			continue
		}
		hook := restartHook{path: run.Path}
		hook.script, _ = files.ReadPath(filepath.Join(j.Settings.Hooks, run.Path), 1<<20) // It may not be installed yet.
		if !changing[run.Path] && !events.AsksForRestart(hook.script) {
			continue
		}
		if compared, err := sync.Compare(ctx, j.syncOptions, run.Path); err == nil {
			c := compared[0]
			edited := c.Installed.Kind == sync.File && c.Installed.Sum != c.Recorded.Sum && c.Action != sync.Update
			if changing[run.Path] && edited {
				hook.script = c.Installed.Data
			} else if changing[run.Path] {
				hook.script = c.Shipped.Data
			}
			hook.shipped = bytes.Equal(hook.script, c.Shipped.Data)
		}
		if events.AsksForRestart(hook.script) {
			found = append(found, hook)
		}
	}
	return found
}

// previewHooksPods lists the pods that the hooks would restart, or says why it cannot.
func (j *job) previewHooksPods(ctx context.Context, s revisionState, hooks []restartHook) {
	hook := hooks[0]
	call, err := parseRestartCall(hook.script, j.Settings.RestartOptions())
	if len(hooks) > 1 {
		err = errors.New(hooks[1].path + " restarts pods too")
	}
	switch {
	case err != nil && len(hooks) == 1 && bytes.Contains(hook.script, []byte("--with-snap-data-mounts")):
		// This is how a snap's own hook asks for the usual restart.
		if j.report.RestartPending {
			j.note(`%s calls kill-host-pods, so the pods may differ from those listed, which "pods restart" would choose`, hook.path)
		}
		call = restartCall{options: j.Settings.RestartOptions()}
	case err != nil:
		j.note("no pod is listed: a dry run cannot tell which pods %s would restart, because %v", hook.path, err)
		return
	case !hook.shipped && j.report.RestartPending:
		j.note("%s is not the shipped copy: the pods are listed as if it reaches its call of \"pods restart\"", hook.path)
	}
	j.previewPods(ctx, s, call)
}

func (j *job) previewPods(ctx context.Context, s revisionState, call restartCall) {
	if !j.report.RestartPending {
		return
	}
	if off := j.Settings.RestartOff(); off != "" {
		j.note("%s", RestartOffNote(off))
		return
	}
	result, err := j.planRestart(ctx, s, call)
	j.report.Pods = append(j.report.Pods, result.Pods...)
	j.report.Notes = append(j.report.Notes, result.Warnings...)
	if result.Slot == pods.SlotWaiting {
		j.report.RestartWaiting = result.Note
	}
	j.report.Changed, j.report.RestartPending = result.Changed, err != nil || result.Slot == pods.SlotWaiting
	if err != nil {
		j.report.fail(fmt.Errorf("cannot tell which pods would restart: %w", err))
	}
}

func (j *job) planRestart(ctx context.Context, s revisionState, call restartCall) (*pods.Result, error) {
	settings, err := j.Settings.WithHostPaths(call.hostPaths)
	if err != nil {
		return &pods.Result{}, err
	}
	activation, err := j.tracker.Activation()
	if j.report.RevisionChanged && s.now.Step != revision.Marking {
		activation, err = j.tracker.NextActivation(s.now.Revision, time.Now())
	}
	if err != nil {
		return &pods.Result{}, err
	}
	node := j.podNode(&Node{settings})
	if settings.Snap != nil && settings.Given.From != "" {
		// "current" has not moved yet, so neither its time nor the pods' mounts show the upgrade.
		activation = revision.Activation{Key: s.now.Revision, Since: time.Now()}
		node.DefaultPaths, node.NextRevision = nil, true
	}
	return pods.Preview(ctx, node, call.options, activation)
}
