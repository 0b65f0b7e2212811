package sync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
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
}

// otherWriter is all that a call can find out about that program, if there is one.
type otherWriter struct {
	program     OtherWriter
	stampFolder string
	watchLock   stored.Lock
}

func (w otherWriter) Running() string {
	if w.program == nil {
		return ""
	}
	return w.program.Running()
}

func (w otherWriter) Exclude() (release func(), running string) {
	if w.program == nil {
		return func() {}, ""
	}
	return w.program.Exclude()
}

// stamp returns the ctime of Options.OtherWriterStamp, or 0.
func (w otherWriter) stamp() int64 {
	var st unix.Stat_t
	if unix.Stat(w.stampFolder, &st) != nil {
		return 0
	}
	return st.Ctim.Nano()
}

// isWatched reports whether a daemon has called Watching.
func (w otherWriter) isWatched() bool {
	release, err := w.watchLock.Share(context.Background())
	if err == nil {
		release()
	}
	return errors.Is(err, stored.ErrBusy)
}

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
