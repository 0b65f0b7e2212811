// Package program runs other programs with a limit on time: hooks, and helpers
// such as git and snapctl. It also ends the processes that they leave behind.
package program

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// grace is the time between SIGTERM and SIGKILL. It is also how long a process
	// that a program left behind may keep that program's output open.
	grace = time.Second
	// maxMessage is how much of a program's stderr goes into an error.
	maxMessage = 4 << 10
)

// Program is one call of a program.
type Program struct {
	Name string
	Args []string
	Dir  string    // "" means ours
	Env  []string  // nil means ours
	In   io.Reader // nil means /dev/null
	// Timeout is the longest that the program may take, even if ctx allows more.
	Timeout time.Duration
}

// ErrTimeout means that a program was killed because its time was up.
var ErrTimeout = errors.New("it timed out")

// Stream runs the program in a process group of its own. A nil writer drops that
// output. When ctx ends or the time is up, Stream kills the group, and the error
// wraps the cause. If the program fails by itself, the error is an *exec.ExitError.
func (p Program) Stream(ctx context.Context, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.Timeout, fmt.Errorf("%w after %s", ErrTimeout, p.Timeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, p.Name, p.Args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Dir, p.Env, grace
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.In, stdout, stderr
	// Pdeathsig kills the program even if we get SIGKILL. The kernel sends it when
	// the thread that started the program ends, so we keep that thread until then.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	stopped := false
	cmd.Cancel = func() error {
		stopped = true
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	}

	err := cmd.Run()
	switch {
	case stopped:
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		return fmt.Errorf("%w, and was killed", context.Cause(ctx))
	case errors.Is(err, exec.ErrWaitDelay): // It succeeded, and left a process behind.
		return nil
	case cmd.Process == nil:
		return cmp.Or(context.Cause(ctx), err)
	}
	return err
}

// Run is Stream for a helper, whose name and messages go into the error. If
// stdout is nil, its output counts among those messages.
func (p Program) Run(ctx context.Context, stdout io.Writer) error {
	messages := &limitedBuffer{limit: maxMessage, full: func() {}}
	if stdout == nil {
		stdout = messages
	}
	err := p.Stream(ctx, stdout, messages)
	switch message := strings.TrimSpace(messages.kept.String()); {
	case err == nil:
		return nil
	case message != "":
		return fmt.Errorf("%s: %s (%w)", p.Name, message, err)
	}
	return fmt.Errorf("%s: %w", p.Name, err)
}

// Output runs a helper and returns what it printed. More than limit bytes is an error.
func (p Program) Output(ctx context.Context, limit int) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := &limitedBuffer{limit: limit, full: func() { stop(fmt.Errorf("it printed more than the limit of %d MiB", limit>>20)) }}
	err := p.Run(ctx, out)
	// The program may have ended before it could be stopped.
	return out.kept.Bytes(), cmp.Or(err, context.Cause(ctx))
}

// limitedBuffer keeps the first limit bytes. It calls full when it drops any.
type limitedBuffer struct {
	kept  bytes.Buffer
	limit int
	full  func()
}

func (b *limitedBuffer) Write(data []byte) (int, error) {
	room := b.limit - b.kept.Len()
	b.kept.Write(data[:min(len(data), room)])
	if len(data) > room {
		b.full()
	}
	return len(data), nil
}
