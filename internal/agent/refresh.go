// Package agent is the main job, and the daemon that repeats it. A refresh
// syncs the hooks, sets the marker if the revision has changed, and runs the
// hooks that restart the pods.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// timeLimit leaves time to stop a hook and to report within 4 minutes. snapd gives
// "configure" 5, and then rolls the whole refresh back.
const timeLimit = 3*time.Minute + 30*time.Second

// Options describes a refresh.
type Options struct {
	Settings *Node
	DryRun   bool
	// Strict waits for the restart, and for its replacements to be Ready.
	Strict bool
	// SkipReconcile leaves reconcile.d and the restart to the daemon.
	SkipReconcile bool
	// Daemon is set for the daemon's refresh, and for its dry run.
	Daemon bool
	// HookTimeout is for each hook; 0 means the default.
	HookTimeout time.Duration
	// Output, if set, receives what the hooks print.
	Output  io.Writer
	Waiting func(holder string)
	// Progress, if set, is called every second or two while the refresh itself waits for pods.
	Progress func(pods.Progress)
	// Synced, if set, receives the report so far, after the sync and before any hook runs.
	Synced func(*Report)
}

// ErrBrokenPackage is in the error of a refresh that could not read the
// shipped tree, and so changed nothing.
var ErrBrokenPackage = errors.New("broken package")

// errInstalling is for a daemon that meets a package's files before they are all there.
var errInstalling = errors.New("the shipped hooks have changed, and a package manager is still at work")

// job is a refresh under way.
type job struct {
	Options
	began time.Time
	// hadLock is set if the record's lock has ever been taken before this refresh.
	hadLock     bool
	syncOptions sync.Options
	digest      string
	report      *Report
}

// Run refreshes. Once the files are synced it returns no error, since that would
// make snapd roll back. Later failures are in the report.
//
// Two more cases are reported in the same way. With a bad config, it merges and
// restarts nothing. With state of a newer schema, it changes nothing.
func Run(ctx context.Context, o Options) (*Report, error) {
	limit := timeLimit
	if o.Strict {
		limit += o.strictWait() // No package's script waits for a strict refresh.
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errors.New("the refresh ran out of time; the next one continues the work"))
	defer cancel()
	j := &job{
		Options: o,
		began:   time.Now(), hadLock: files.Present(o.Settings.stateFile("locks/node")) || files.Present(o.Settings.stateFile("locks/refresh")),
		report: &Report{Plan: sync.Plan{Items: []sync.Item{}}, Runs: []events.Run{}, Pods: []pods.Outcome{}},
	}
	j.report.HostPaths = append([]string{}, o.Settings.Restart.HostPaths...)
	err := j.run(ctx)
	j.report.Changed = j.report.Changed || j.report.Uncordoned || j.report.hooksOrRevisionChanged()
	j.noteFailedHooks()
	if errors.Is(err, stored.ErrNewer) {
		j.report.fail(fmt.Errorf("nothing is changed: %w", err))
		return j.report, nil
	}
	return j.report, err
}

func (j *job) run(ctx context.Context) (err error) {
	j.syncOptions, err = j.Settings.OpenShipped(ctx, j.Waiting)
	if err != nil {
		return hint.Mark(ErrBrokenPackage, err)
	}
	defer j.syncOptions.Shipped.Close()
	j.syncOptions.DryRun = j.syncOptions.DryRun || j.DryRun
	// This comes before any lock file is made, because state of a newer schema
	// must be left exactly as it is.
	seen, err := j.readRevision(ctx)
	if err != nil {
		return err
	}
	if err := j.Settings.ConfigErr; err != nil {
		j.report.fail(fmt.Errorf("nothing is merged or restarted: %w", err))
	}
	if j.DryRun {
		return j.preview(ctx, seen)
	}
	if j.Daemon && j.report.RevisionChanged && seen.now.Unnamed && busyPackageManager(j.Settings.Root) != "" {
		return errInstalling
	}
	revision, err := j.syncAndMark(ctx)
	if err != nil {
		j.report.fail(err)
		j.saveReport(ctx)
		return err
	}
	if j.Synced != nil {
		j.Synced(j.report)
	}
	if revision.Step == running {
		j.runPostRefresh(ctx, revision)
	}
	if !j.SkipReconcile {
		j.reconcile(ctx)
	}
	j.describeRestart(ctx)
	j.saveReport(ctx)
	// This is true only for the moment, so it is not in the saved report.
	j.nameOtherStalePods(ctx)
	return nil
}

// syncAndMark syncs the hooks and sets the marker, with the lock that keeps
// other refreshes out. It returns the record as it is afterwards. An error means
// that the hooks are not synced.
func (j *job) syncAndMark(ctx context.Context) (revisionRecord, error) {
	release, err := j.Settings.lock(ctx, j.Waiting)
	if err != nil {
		return revisionRecord{}, err
	}
	defer release()
	s, err := j.readRevision(ctx)
	if err != nil {
		return revisionRecord{}, err
	}
	j.report.Notes = append(j.report.Notes, s.warnings...)

	// The step is written down before it begins. After a kill, the files alone
	// could not tell the next refresh that a restart is due, or that this was a
	// first install.
	switch intent := s.last; s.now.Step {
	case installing:
		err = j.write(s.now)
	case syncing:
		intent.Step, intent.Next = syncing, s.now.Revision
		err = j.write(intent)
	default:
	}
	if err == nil {
		err = j.sync(ctx, s.now)
	}
	if err != nil {
		return revisionRecord{}, err
	}
	revision, err := j.mark(s)
	if err != nil {
		j.report.fail(err)
		j.report.Unfinished = true
		return revisionRecord{}, nil
	}
	return revision, nil
}

func (j *job) write(revision revisionRecord) error {
	return j.Settings.changeRecord(func(r *record) { r.Revision = revision })
}

func (j *job) sync(ctx context.Context, now revisionRecord) error {
	j.syncOptions.Revision = now.Revision
	plan, err := sync.Run(ctx, j.syncOptions)
	if err != nil {
		return err
	}
	plan.Notes = append(j.report.Notes, plan.Notes...)
	j.report.Plan = *plan
	j.report.SnapRunsHooks = j.Settings.Machine().RunsOwnHooks()
	return nil
}

// mark follows a finished sync. If the revision has changed it sets the marker,
// and it records whether the post-refresh hooks are due.
func (j *job) mark(s revisionState) (revisionRecord, error) {
	if s.now.Step == running || s.now.Step == done {
		// This writes only what is missing or damaged, or a revision's late name.
		return s.last, cmp.Or(j.Settings.stamp(s.last), j.write(s.last))
	}
	revision, machine := j.changed(s), j.Settings.Machine()
	if j.report.RevisionChanged {
		// The time of the change is stored before the marker is set, because a
		// restart may begin as soon as the marker exists, and it goes by that time.
		revision.Step = marking
		if err := j.write(revision); err != nil {
			return revision, err
		}
		// Where the restart is ours to do, the snap does not always ask for it.
		if !machine.RunsOwnHooks() || machine.RestartsForSnap() {
			if err := j.Settings.setMarker(); err != nil {
				return revision, err
			}
		}
	}
	revision.Step = done
	if j.report.RevisionChanged && !machine.RunsOwnHooks() {
		if entries, err := hooks.List(j.Settings.Hooks, events.PostRefresh); err != nil || len(entries) > 0 {
			revision.Step = running
		}
	}
	if err := j.Settings.stamp(revision); err != nil {
		return revision, err
	}
	return revision, j.write(revision)
}

func (o Options) pass(event string) events.Pass {
	pass := o.Settings.Pass(event, o.Waiting)
	pass.Timeout, pass.Stdout, pass.Stderr = o.HookTimeout, o.Output, o.Output
	return pass
}

// cleanupContext gives a few seconds to write down what was done, even if ctx has ended.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.WithoutCancel(ctx), 5*time.Second, errors.New("the wait timed out"))
}
