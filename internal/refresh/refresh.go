// Package refresh is the main job, and the daemon that repeats it. A refresh
// syncs the hooks, sets the marker if the revision has changed, and runs the
// hooks that restart the pods.
package refresh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/mounts"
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
	Settings *config.Settings
	DryRun   bool
	// Strict waits for the restart, and for its replacements to be Ready.
	Strict bool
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

// Report is what a refresh did, or would do.
type Report struct {
	// Changed is set if a hook, the revision or a pod has changed, or in a dry run would.
	Changed bool `json:"changed"`
	sync.Plan
	FirstInstall    bool           `json:"firstInstall"`
	RevisionChanged bool           `json:"revisionChanged"`
	Runs            []events.Run   `json:"runs"`
	Pods            []pods.Outcome `json:"pods"`
	// Replacements are those that a strict refresh found not Ready.
	Replacements []pods.Replacement `json:"replacements,omitempty"`
	// FailedHooks are the hooks whose last run failed, in this refresh or before it.
	FailedHooks []events.Failure `json:"failedHooks,omitempty"`
	// HostPaths are the paths whose pods a new revision restarts.
	HostPaths []string `json:"hostPaths"`
	// Mounts are the stale ones of the pods that the refresh does not restart.
	Mounts []mounts.Finding `json:"mounts,omitempty"`
	// RestartPending is set if the marker is still there at the end.
	RestartPending bool `json:"restartPending"`
	// RestartWaiting says why the node has no rollout slot yet. That is normal, and no failure.
	RestartWaiting string `json:"restartWaiting,omitempty"`
	// RestartOff says why a pending restart is switched off.
	RestartOff string `json:"-"`
	// SnapRunsHooks is set if the snap runs its hooks itself, so that the refresh runs none.
	SnapRunsHooks bool `json:"snapRunsHooks,omitempty"`
	// Failures are what went wrong besides hooks, and did not stop the refresh.
	Failures []string `json:"failures,omitempty"`
	// Unfinished is set if the next refresh has something to carry on with.
	Unfinished bool `json:"unfinished,omitempty"`

	// tryAgain is set if the restart is not complete yet, and failed after any other of the Failures.
	tryAgain, failed bool
}

func (r *Report) hooksOrRevisionChanged() bool {
	return r.Changes() > 0 || r.RevisionChanged || r.FirstInstall
}

func (r *Report) fail(err error) {
	if errors.Is(err, pods.ErrTryAgain) {
		r.tryAgain = true
	} else if err != nil {
		r.failed = true
	}
	if advice := hint.Of(err); advice != "" {
		r.Failures = append(r.Failures, fmt.Sprintf("%v; %s", err, advice))
	} else if err != nil {
		r.Failures = append(r.Failures, err.Error())
	}
}

// ErrBrokenPackage is in the error of a refresh that could not read the
// shipped tree, and so changed nothing.
var ErrBrokenPackage = errors.New("broken package")

type brokenPackage struct{ error }

func (b brokenPackage) Unwrap() []error { return []error{b.error, ErrBrokenPackage} }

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

// Run refreshes. Once the files are synced it returns no error, since that
// would make snapd roll back: later failures are in the report. So are a bad
// config, with which it merges and restarts nothing, and state of a newer
// schema, with which it changes nothing.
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
	j.report.Changed = j.report.Changed || j.report.hooksOrRevisionChanged()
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
		return brokenPackage{err}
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
		j.nameOtherStalePods(ctx)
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
	j.reconcile(ctx)
	j.nameOtherStalePods(ctx)
	j.saveReport(ctx)
	return nil
}

// revisionState compares the current revision with what the last refresh saw.
type revisionState struct {
	last revision.Record
	// lost says what is wrong with the record's file. last is then its copy, if there is one.
	lost error
	// rebuilt is set if last was made up for want of a record.
	rebuilt bool
	// now is the current revision, with the step at which this refresh begins.
	now revision.Record
}

func (j *job) readRevision(ctx context.Context) (s revisionState, err error) {
	s.last, s.lost, err = j.tracker.ReadOrCopy()
	if errors.Is(err, stored.ErrDamaged) {
		s.lost = err
	} else if err != nil {
		return s, err
	}
	// The sync's state is read the first time, to find a newer schema. After
	// that it is needed only where the record and the settings have no answer.
	var synced sync.Synced
	if j.digest == "" || s.last.Step == "" || j.Settings.Revision == "" {
		if synced, err = sync.Last(ctx, j.syncOptions); err != nil {
			return s, err
		}
	}
	if j.digest == "" {
		j.digest = j.syncOptions.Shipped.Digest().String()
	}
	s.now = revision.Record{
		Revision: cmp.Or(j.Settings.Revision, s.last.Next, synced.Revision, s.last.Revision),
		Digest:   j.digest,
	}
	if s.last.Step == "" && !synced.Never {
		if s.last, err = j.rebuildRecord(ctx, s, synced); err != nil {
			return s, err
		}
		s.rebuilt = s.last.Step != ""
	}
	s.now.Step = nextStep(s.last, s.now, s.rebuilt || j.tracker.Stamped(s.last), synced.Never && s.lost == nil)
	j.report.FirstInstall = s.now.Step == revision.Installing
	j.report.RevisionChanged = s.now.Step == revision.Syncing || s.now.Step == revision.Marking
	return s, nil
}

// nextStep decides where a refresh begins. stamped says whether the data folder
// has seen the last record, and empty that there is no state and no hook.
func nextStep(last, now revision.Record, stamped, empty bool) revision.Step {
	switch {
	case last.Step == "" && empty:
		return revision.Installing
	case last.Step == "" || last.Revision != now.Revision || last.Digest != now.Digest:
		return revision.Syncing
	case !stamped && (last.Step == revision.Running || last.Step == revision.Done):
		return revision.Syncing
	}
	return last.Step
}

func (j *job) sync(ctx context.Context, now revision.Record) error {
	j.syncOptions.Revision = now.Revision
	plan, err := sync.Run(ctx, j.syncOptions)
	if err != nil {
		return err
	}
	plan.Notes = append(j.report.Notes, plan.Notes...)
	j.report.Plan = *plan
	machine := j.Settings.Machine()
	j.report.SnapRunsHooks = machine.RunsOwnHooks() && !machine.IsWorker()
	return nil
}
