// Package program starts the helper programs that hook-sync relies on, such as
// git, snapctl and a credential plugin, with a limit on time and on output.
// Hooks have a runner of their own, in package hooks. It also reads from /proc
// what other processes are running.
package program

import (
	"bytes"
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
	// outputWait is how long a process that the program left behind may keep its output open.
	outputWait = time.Second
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
	// Stderr receives the program's messages. If it is nil, they go into the error.
	Stderr io.Writer
	// Timeout is the longest that the program may take, even if ctx allows more.
	Timeout time.Duration
	// Interactive keeps the program in our process group, so that it may read the terminal.
	Interactive bool
}

// Output runs the program and returns what it printed. More than limit bytes is an error.
func (p Program) Output(ctx context.Context, limit int) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := &limitedBuffer{limit: limit, full: func() { stop(fmt.Errorf("it printed more than the limit of %d MiB", limit>>20)) }}
	err := p.Run(ctx, out)
	return out.kept.Bytes(), err
}

// Run runs the program. When ctx ends or the time is up, it kills the program
// and its children, and the error wraps the cause. If stdout is nil, the output
// goes into the error too.
func (p Program) Run(ctx context.Context, stdout io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	messages := &limitedBuffer{limit: maxMessage, full: func() {}}
	cmd := exec.CommandContext(ctx, p.Name, p.Args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Dir, p.Env, outputWait
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.In, stdout, messages
	if stdout == nil {
		cmd.Stdout = messages
	}
	if p.Stderr != nil {
		// The wrapper makes exec use a pipe of its own. A process that was left
		// behind would otherwise keep our caller's pipe open.
		cmd.Stderr = struct{ io.Writer }{p.Stderr}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !p.Interactive, Pdeathsig: syscall.SIGKILL}
	if p.Interactive {
		cmd.Stderr = p.Stderr
	} else {
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	// The kernel sends Pdeathsig when the thread that started the program ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	err := cmd.Run()
	message := strings.TrimSpace(messages.kept.String())
	switch {
	case errors.Is(context.Cause(ctx), context.DeadlineExceeded):
		return fmt.Errorf("%s did not end in time, and was killed: %w", p.Name, context.DeadlineExceeded)
	case ctx.Err() != nil:
		return fmt.Errorf("%s was killed: %w", p.Name, context.Cause(ctx))
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case message != "":
		return fmt.Errorf("%s: %s (%w)", p.Name, message, err)
	}
	return fmt.Errorf("%s: %w", p.Name, err)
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
