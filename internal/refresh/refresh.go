// Package refresh is the main job: sync the files, note a new revision, and
// run the hooks that act on it.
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
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// limit leaves time to stop a hook and to report within 4 minutes. snapd gives
// "configure" 5, and then rolls the whole refresh back.
const limit = 3*time.Minute + 30*time.Second

// Options describes a refresh.
type Options struct {
	Settings *config.Settings
	DryRun   bool
	// HookTimeout is for each hook; 0 means the default.
	HookTimeout time.Duration
	// Output, if set, receives what the hooks print.
	Output  io.Writer
	Waiting func(holder string)
}

// Report is what a refresh did, or would do.
type Report struct {
	sync.Plan
	FirstInstall    bool           `json:"firstInstall"`
	RevisionChanged bool           `json:"revisionChanged"`
	Runs            []events.Run   `json:"runs"`
	Pods            []pods.Outcome `json:"pods"`
	// RestartPending is set if the marker is still there at the end.
	RestartPending bool `json:"restartPending"`
	// Failures are what went wrong besides hooks, and did not stop the refresh.
	Failures []string `json:"failures,omitempty"`
	// Unfinished is set if the next refresh has something to carry on with.
	Unfinished bool `json:"unfinished,omitempty"`
}

func (r *Report) fail(err error) {
	if way := hint.Of(err); way != "" {
		r.Failures = append(r.Failures, fmt.Sprintf("%v; %s", err, way))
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
	tracker revision.Tracker
	files   sync.Options
	digest  string
	report  *Report
	started time.Time
}

// Run refreshes. Once the files are synced it returns no error, since that
// would make snapd roll back: later failures are in the report. So are a bad
// config, with which it merges and restarts nothing, and state of a newer
// schema, with which it changes nothing.
func Run(ctx context.Context, o Options) (*Report, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errors.New("the refresh ran out of time; the next one carries on"))
	defer cancel()
	j := &job{
		Options: o,
		tracker: o.Settings.Tracker(),
		report:  &Report{Plan: sync.Plan{Items: []sync.Item{}}, Runs: []events.Run{}, Pods: []pods.Outcome{}},
		started: time.Now(),
	}
	j.tracker.Waiting = o.Waiting
	err := j.run(ctx)
	if errors.Is(err, stored.ErrNewer) {
		j.report.fail(fmt.Errorf("nothing is changed: %w", err))
		return j.report, nil
	}
	return j.report, err
}

func (j *job) run(ctx context.Context) (err error) {
	if j.files, err = j.Settings.OpenShipped(ctx, j.Waiting); err != nil {
		return brokenPackage{err}
	}
	defer j.files.Shipped.Close()
	j.files.DryRun = j.DryRun
	// Looked at before any lock file is made, for state of a newer schema.
	seen, err := j.look(ctx)
	if err != nil {
		return err
	}
	if err := j.Settings.ConfigErr; err != nil {
		j.report.fail(fmt.Errorf("nothing is merged or restarted: %w", err))
	}
	if j.DryRun {
		return j.preview(ctx, seen)
	}
	record, err := j.syncAndMark(ctx)
	if err != nil {
		j.report.fail(err)
		j.keepReport(ctx)
		return err
	}
	if record.Step == revision.Running {
		j.runPostRefresh(ctx, record)
	}
	j.reconcile(ctx)
	j.keepReport(ctx)
	return nil
}

// sighting is the revision before us, and the step that it calls for.
type sighting struct {
	last    revision.Record
	damaged error
	now     revision.Record
}

func (j *job) look(ctx context.Context) (s sighting, err error) {
	if s.last, err = j.tracker.Read(); errors.Is(err, stored.ErrDamaged) {
		s.damaged = err
	} else if err != nil {
		return s, err
	}
	// A second look at the state is needed only for what it alone can tell.
	var synced sync.Synced
	if j.digest == "" || s.last.Step == "" || j.Settings.Revision == "" {
		if synced, err = sync.Last(ctx, j.files); err != nil {
			return s, err
		}
	}
	if j.digest == "" {
		j.digest = j.files.Shipped.Digest().String()
	}
	s.now = revision.Record{
		Revision: cmp.Or(j.Settings.Revision, s.last.Next, synced.Revision, s.last.Revision),
		Digest:   j.digest,
	}
	s.now.Step = nextStep(s.last, s.now, j.tracker.Stamped(s.last), synced.Never && s.damaged == nil)
	j.report.FirstInstall = s.now.Step == revision.Installing
	j.report.RevisionChanged = s.now.Step == revision.Syncing || s.now.Step == revision.Marking
	return s, nil
}

// nextStep decides where a refresh begins. blank means no state and no hook.
func nextStep(last, now revision.Record, stamped, blank bool) revision.Step {
	switch {
	case last.Step == "" && blank:
		return revision.Installing
	case last.Step == "" || last.Revision != now.Revision || last.Digest != now.Digest:
		return revision.Syncing
	case !stamped && (last.Step == revision.Running || last.Step == revision.Done):
		return revision.Syncing
	}
	return last.Step
}

func (j *job) sync(ctx context.Context, now revision.Record) error {
	j.files.Revision = now.Revision
	plan, err := sync.Run(ctx, j.files)
	if err != nil {
		return err
	}
	plan.Notes = append(j.report.Notes, plan.Notes...)
	j.report.Plan = *plan
	if j.Settings.Machine().RunsOwnHooks() {
		j.report.Notes = append(j.report.Notes, j.Settings.Snap.Instance+" sets the marker and runs its hooks itself, so that is left to it")
	}
	return nil
}
