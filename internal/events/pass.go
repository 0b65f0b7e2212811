package events

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// Pass describes one run of an event's hooks.
type Pass struct {
	Event string
	// Only, if set, is the one hook to run, such as "reconcile.d/10-x".
	Only string
	// Folders names the hooks folder and the state folder.
	Folders sync.Options
	// Planned, if set, is a change that Preview takes as made.
	Planned *sync.Plan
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
	// Begin comes before the hook starts. Done follows unless the hook is still due.
	Begin(hook string) error
	Done(hook string) error
}

// Run first finishes or rolls back any interrupted change, and then runs the
// hooks in order. A hook that fails is in the result, and is no error. With no
// change to recover, a pass that has run before writes nothing.
func (p Pass) Run(ctx context.Context) (Result, error) {
	result, err := p.run(ctx)
	return result.asked(), err
}

func (p Pass) run(ctx context.Context) (Result, error) {
	result := Result{Runs: []Run{}}
	list := func() error {
		var untrusted []string
		notes, err := sync.Recover(ctx, p.Folders, func() error {
			entries, err := hooks.List(p.Folders.Hooks, p.Event)
			if err != nil {
				return err
			}
			untrusted = Warnings(entries)
			result.Runs, err = p.plan(entries)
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
		result.end(Skipped, reasonBusy)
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

// lock takes the event's lock. Inside a hook it never waits, because the holder may
// be the pass that runs that hook.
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

func (p Pass) runHooks(ctx context.Context, result *Result) error {
	endLeftovers := p.watchLeftovers()
	defer func() { result.Notes = append(result.Notes, endLeftovers()...) }()
	for i := range result.Runs {
		switch run := &result.Runs[i]; {
		case run.Outcome != WouldRun:
		case p.Progress == nil:
			p.runHook(ctx, run)
		default:
			if err := p.runHookOnce(ctx, run, result.Runs); err != nil {
				return err
			}
		}
	}
	return nil
}

// runHookOnce runs one of all the hooks, unless an earlier try at this pass has run it.
func (p Pass) runHookOnce(ctx context.Context, run *Run, all []Run) error {
	due, err := p.Progress.Due(run.Path)
	if err != nil {
		return err
	}
	if !due {
		run.Outcome, run.Reason = Skipped, "it has already run for this refresh"
		return nil
	}
	if err := p.Progress.Begin(run.Path); err != nil {
		return err
	}
	p.runHook(ctx, run)
	if run.Due() {
		return nil
	}
	// The hook will not run again, so its result is stored at once, in case we are killed
	// during a later one. If a failure cannot be stored, the hook stays due.
	if err := p.recordFailures(all); err != nil && run.isFailure() {
		return err
	}
	return p.Progress.Done(run.Path)
}
