package hooks

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/program"
)

// DefaultTimeout is the time that a hook has unless the Runner says otherwise.
const DefaultTimeout = 120 * time.Second

// Runner runs installed hooks.
type Runner struct {
	Dir     string        // the hooks folder
	Timeout time.Duration // for each hook; 0 means DefaultTimeout
	Env     []string      // nil means this process's
	// Stdout and Stderr receive the hook's output as it comes; nil drops it.
	Stdout, Stderr io.Writer
}

// Run runs one hook from List in a process group of its own, reading
// /dev/null. The group is killed at the timeout, or when ctx ends. A file that
// List would skip is not run, and the error wraps ErrSkipped.
//
// The error says in words what went wrong. If the hook failed by itself, the
// error wraps an *exec.ExitError. If Run killed it, the error wraps the reason
// instead, which is ErrTimeout or the cause of ctx.
func (r Runner) Run(ctx context.Context, hook string, args ...string) error {
	if !filepath.IsLocal(hook) {
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is not inside the hooks folder", hook))
	}
	file := files.Absolute(filepath.Join(r.Dir, hook))
	if _, err := os.Lstat(file); err != nil {
		return fmt.Errorf("%w: %w", ErrSkipped, files.Cause(err))
	}
	if skip := skipFile(file); skip != "" {
		return fmt.Errorf("%w: %s", ErrSkipped, skip)
	}
	command := append(hookfile.Command(file), args...)
	p := program.Program{Name: command[0], Args: command[1:], Env: r.Env, Timeout: cmp.Or(r.Timeout, DefaultTimeout)}

	// A reader of the output has as long as the hook has.
	reading, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	output := newOutputQueue(reading)
	err := p.Stream(ctx, output.to(r.Stdout), output.to(r.Stderr))
	output.close()
	if err == nil || errors.Is(err, ErrTimeout) || ctx.Err() != nil {
		return err
	}
	if cause := hookfile.CheckShebang(file); cause != nil {
		return fmt.Errorf("%w (%w)", cause, files.Cause(err))
	}
	return files.Cause(err)
}

// outputQueue stands between a hook and a slow reader, such as a pager. Without
// it, os/exec would drop what the reader has not taken soon after the hook's end,
// and would wait for ever on a reader that takes nothing.
type outputQueue struct {
	ctx     context.Context
	writes  chan func()
	room    *semaphore.Weighted
	drained chan struct{}
}

// queuedKiB is how far the reader may fall behind before the hook has to wait.
const queuedKiB = 4 << 10

func newOutputQueue(ctx context.Context) *outputQueue {
	q := &outputQueue{ctx, make(chan func(), queuedKiB), semaphore.NewWeighted(queuedKiB), make(chan struct{})}
	go func() {
		defer close(q.drained)
		for write := range q.writes {
			write()
		}
	}()
	return q
}

// to returns a writer that queues for w. Equal writers give equal results, for
// which os/exec uses one pipe, so that the hook's lines keep their order.
func (q *outputQueue) to(w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return queuedWriter{q, w}
}

// close waits until the reader has taken everything, or its time is up. After a
// kill, it still has a moment to take the hook's last words.
func (q *outputQueue) close() {
	close(q.writes)
	select {
	case <-q.drained:
	case <-q.ctx.Done():
		select {
		case <-q.drained:
		case <-time.After(time.Second):
		}
	}
}

type queuedWriter struct {
	queue *outputQueue
	to    io.Writer
}

// Write never fails: a log that is full or closed must not break the hook.
func (w queuedWriter) Write(data []byte) (int, error) {
	q, kib := w.queue, int64(len(data)>>10+1)
	if q.room.TryAcquire(kib) || q.room.Acquire(q.ctx, kib) == nil {
		queued := bytes.Clone(data)
		q.writes <- func() {
			_, _ = w.to.Write(queued)
			q.room.Release(kib)
		}
	}
	return len(data), nil
}
