package sync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// OtherWriter is a program that writes to the hooks folder and takes none of our
// locks, such as a snap's configure hook. It could fail if a file came or went
// while it works, so no transaction begins while it runs.
type OtherWriter interface {
	// Running describes the process if it is running, and is otherwise "".
	Running() string
	// Exclude is Running, and also keeps the program from starting until release
	// is called.
	Exclude() (release func(), running string)
	// Stamp returns a number that changes at each of the program's runs, after its
	// copy. With 0, we cannot know that the program has not run.
	Stamp() int64
	// IsWatched reports whether a daemon calls Watch at each change, and has missed no
	// run. A shipped copy that appears meanwhile is the operator's choice, unless the
	// program has run.
	IsWatched() bool
}

// noOtherWriter is for a hooks folder that has no such program, as far as we know.
type noOtherWriter struct{}

func (noOtherWriter) Running() string           { return "" }
func (noOtherWriter) Exclude() (func(), string) { return func() {}, "" }
func (noOtherWriter) Stamp() int64              { return 0 }
func (noOtherWriter) IsWatched() bool           { return false }

var errOtherWriter = errors.New("another program is changing the hooks folder")

func otherWriterError(running string) error {
	return hint.With(hint.Mark(ErrBusy, fmt.Errorf("%w: %s", errOtherWriter, running)), "try again when that process has ended")
}

// waits reports whether the call waits for the other writer to end.
func (o Options) waits() bool { return !o.DryRun && !o.neverWait }

// whenAlone calls try until it does not meet the other writer. It waits between
// the calls, when we have no lock, so that Watch can go on recording edits.
func (o Options) whenAlone(ctx context.Context, try func() error) error {
	// A snap's configure hook can wait two minutes for its API server.
	const timeout, poll = 3 * time.Minute, 50 * time.Millisecond
	start, waiting := time.Now(), o.Waiting
	for {
		err := try()
		if !errors.Is(err, errOtherWriter) || !o.waits() {
			return err
		}
		for {
			if time.Since(start) > timeout || sleep(ctx, poll) != nil {
				return err
			}
			running := o.OtherWriter.Running()
			if running == "" {
				break
			}
			if waiting != nil && time.Since(start) > time.Second {
				waiting(running)
				waiting = nil
			}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
