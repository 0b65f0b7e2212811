// Package agent is the main job, and the daemon that repeats it. A refresh
// syncs the hooks, sets the marker if the revision has changed, and runs the
// hooks that restart the pods.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/revision"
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

// job is a refresh under way.
type job struct {
	Options
	tracker     revision.Tracker
	syncOptions sync.Options
	digest      string
	report      *Report
	// targetsBefore is the round as it was at the start, so that the report lists only what is new.
	targetsBefore []pods.Target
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
		tracker: o.Settings.Tracker(),
		report:  &Report{Plan: sync.Plan{Items: []sync.Item{}}, Runs: []events.Run{}, Pods: []pods.Outcome{}},
	}
	j.report.HostPaths = append([]string{}, o.Settings.Restart.HostPaths...)
	j.tracker.Waiting = o.Waiting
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
		if err := j.preview(ctx, seen); err != nil {
			return err
		}
		if !j.SkipReconcile {
			j.report.Uncordoned, _ = j.hasLeftCordon(ctx) // With no API server, the real run would lift none either.
			j.nameOtherStalePods(ctx)
		}
		return nil
	}
	if round, _ := pods.ReadRound(j.Settings.State); round != nil { // The restart reports a round that it cannot read.
		j.targetsBefore = round.Targets
	}
	record, err := j.syncAndMark(ctx)
	if err != nil {
		j.report.fail(err)
		j.saveReport(ctx)
		return err
	}
	if j.Synced != nil {
		j.Synced(j.report)
	}
	if record.Step == revision.Running {
		j.runPostRefresh(ctx, record)
	}
	if j.SkipReconcile {
		_, j.report.RestartPending = j.tracker.Pending()
		j.saveReport(ctx)
		return nil
	}
	wasCordoned, _ := j.hasLeftCordon(ctx) // The pass reports an API server that does not answer.
	j.reconcile(ctx)
	if wasCordoned {
		j.noteUncordon(ctx)
	}
	j.nameOtherStalePods(ctx)
	j.saveReport(ctx)
	return nil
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
