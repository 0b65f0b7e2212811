// Package events runs the hooks of an event, one pass at a time.
package events

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// The events that a refresh runs.
const (
	PostRefresh = "post-refresh"
	Reconcile   = "reconcile"
)

// Outcome is how the run of a hook ended.
type Outcome string

// The outcomes.
const (
	OK       Outcome = "ok"
	Failed   Outcome = "failed"
	Skipped  Outcome = "skipped"
	WouldRun Outcome = "would-run"
	// Unfinished means that we were stopped, or ran out of time.
	Unfinished Outcome = "unfinished"
)

// Run is what happened to one hook in a pass.
type Run struct {
	Path    string  `json:"path"`
	Outcome Outcome `json:"result"`
	Reason  string  `json:"reason,omitempty"`
	// Output is the end of what the hook printed.
	Output string `json:"output,omitempty"`

	// WaitsForRestart is set if the hook asked to be run again while a restart is
	// pending. The restart reports that by itself, so the hook is not to blame.
	WaitsForRestart bool `json:"-"`
}

// Bad reports whether the hook failed or did not finish.
func (r Run) Bad() bool { return r.Outcome == Failed || r.Outcome == Unfinished }

// Due reports whether the hook still has to run.
func (r Run) Due() bool { return r.Outcome == Unfinished || r.Reason == busy }

const busy = "the hooks of this event are already running"

// Result is one pass.
type Result struct {
	Runs  []Run    `json:"runs"`
	Notes []string `json:"warnings,omitempty"`
}

// Pass describes one run of an event's hooks.
type Pass struct {
	Event string
	// Folders names the hooks folder and the state folder.
	Folders sync.Options
	// Marker is the path of the restart marker.
	Marker string
	// Env is the hooks' environment.
	Env []string
	// Nested is set when a hook started this process.
	Nested  bool
	InSnap  InSnap
	Args    []string
	Timeout time.Duration // for each hook; 0 means the default
	// RestartTimeout is how long a restart may take that one of the hooks starts.
	RestartTimeout time.Duration
	// Stdout and Stderr, if set, receive the hooks' output as it comes.
	Stdout, Stderr io.Writer
	// Progress, if set, makes the pass one that can be resumed.
	Progress Progress
}

// Progress remembers the hooks that have run. It is called with the
// event's lock held.
type Progress interface {
	Due(hook string) (bool, error)
	Done(hook string) error
}

// Preview returns the runs of a dry run.
func Preview(entries []hooks.Entry) []Run {
	runs := make([]Run, len(entries))
	for i, e := range entries {
		runs[i] = Run{Path: e.Path, Outcome: WouldRun}
		if e.Skip != "" {
			runs[i].Outcome, runs[i].Reason = Skipped, string(e.Skip)
		}
	}
	return runs
}

// Preview is the dry run of Run.
func (p Pass) Preview(ctx context.Context) (Result, error) {
	entries, err := sync.List(ctx, p.Folders, p.Event)
	return Result{Runs: Preview(entries), Notes: Warnings(entries)}, err
}

// Warnings names the hooks that are skipped because they cannot be trusted. No
// one chose to switch those off, so they must not be skipped in silence.
func Warnings(entries []hooks.Entry) (warnings []string) {
	for _, e := range entries {
		if e.Skip == hooks.WorldWritable || e.Skip == hooks.Replaceable {
			warnings = append(warnings, fmt.Sprintf("%s is skipped: %s", e.Path, e.Skip))
		}
	}
	return warnings
}

// Run first finishes or rolls back any interrupted change, and then runs the
// hooks in order. A hook that fails is in the result, and is no error. With no
// change to recover, a pass that has run before writes nothing.
func (p Pass) Run(ctx context.Context) (Result, error) {
	result := Result{Runs: []Run{}}
	list := func() error {
		var untrusted []string
		notes, err := sync.Recover(ctx, p.Folders, func() error {
			entries, err := hooks.List(p.Folders.Hooks, p.Event)
			result.Runs, untrusted = Preview(entries), Warnings(entries)
			return err
		})
		for _, note := range append(notes, untrusted...) {
			if !slices.Contains(result.Notes, note) {
				result.Notes = append(result.Notes, note)
			}
		}
		return err
	}
	// An event with nothing to run needs no lock, and so no state folder.
	if err := list(); err != nil || !slices.ContainsFunc(result.Runs, func(r Run) bool { return r.Outcome == WouldRun }) {
		return result, err
	}
	release, waited, err := p.lock(ctx)
	if errors.Is(err, stored.ErrBusy) && p.Nested {
		result.end(Skipped, busy)
		return result, nil
	} else if err != nil {
		result.end(Unfinished, "it was not started")
		return result, err
	}
	defer release()
	if waited {
		if err := list(); err != nil {
			return result, err
		}
	}
	if err := p.runHooks(ctx, &result); err != nil {
		result.end(Unfinished, "it was not started")
		return result, err
	}
	if err := p.recordFailures(result.Runs); err != nil {
		result.Notes = append(result.Notes, "status cannot show which hooks failed: "+err.Error())
	}
	return result, nil
}

// lock never waits inside a hook: the holder may be the pass that runs it.
func (p Pass) lock(ctx context.Context) (release func(), waited bool, err error) {
	l := stored.Lock{State: p.Folders.State, Name: p.Event + ".d", Waiting: p.Folders.Waiting}
	release, err = l.Take(ctx)
	if !errors.Is(err, stored.ErrBusy) || p.Nested {
		return release, false, err
	}
	l.Wait = stored.LockTimeout
	release, err = l.Take(ctx)
	return release, true, err
}

// end gives the hooks that have not run an outcome.
func (r *Result) end(outcome Outcome, reason string) {
	for i := range r.Runs {
		if r.Runs[i].Outcome == WouldRun {
			r.Runs[i].Outcome, r.Runs[i].Reason = outcome, reason
		}
	}
}

func (p Pass) runHooks(ctx context.Context, result *Result) error {
	env, endLeftovers := p.watchLeftovers()
	defer func() { result.Notes = append(result.Notes, endLeftovers()...) }()
	p.Env = env
	for i := range result.Runs {
		if err := p.runHook(ctx, &result.Runs[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p Pass) runHook(ctx context.Context, run *Run) error {
	if run.Outcome != WouldRun {
		return nil
	}
	if p.Progress != nil {
		due, err := p.Progress.Due(run.Path)
		if err != nil {
			return err
		}
		if !due {
			run.Outcome, run.Reason = Skipped, "it has already run for this refresh"
			return nil
		}
	}
	var output tail
	runner := hooks.Runner{
		Dir: p.Folders.Hooks, Timeout: p.timeoutOf(run.Path), Env: p.Env,
		Stdout: output.tee(p.Stdout), Stderr: output.tee(p.Stderr),
	}
	err := runner.Run(ctx, run.Path, p.Args...)
	run.Outcome, run.Reason = p.outcome(ctx, run.Path, err)
	run.Output, run.WaitsForRestart = output.String(), asksToRunAgain(err) && files.Present(p.Marker)
	if p.Progress != nil && run.Outcome != Unfinished {
		return p.Progress.Done(run.Path)
	}
	return nil
}

// asksToRunAgain reports whether a hook exited with EX_TEMPFAIL.
func asksToRunAgain(err error) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.ExitCode() == 75
}

func (p Pass) outcome(ctx context.Context, hook string, err error) (Outcome, string) {
	_, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return OK, ""
	case ctx.Err() != nil:
		return Unfinished, context.Cause(ctx).Error()
	case asksToRunAgain(err):
		return Failed, fmt.Sprintf("%v: work remains for the next pass", err)
	case hint.Of(err) != "":
		return Failed, fmt.Sprintf("%v; %s", err, hint.Of(err))
	}
	if info, statErr := os.Stat(filepath.Join(p.Folders.Hooks, hook)); !ran && (statErr != nil || hooks.SkipFor(hook, info.Mode()) != "") {
		return Skipped, "it was removed or disabled during the pass"
	}
	return Failed, err.Error()
}
