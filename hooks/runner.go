package hooks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
)

// DefaultTimeout is the time that a hook has unless the Runner says otherwise.
const DefaultTimeout = 120 * time.Second

// grace is how long a hook has between SIGTERM and SIGKILL.
const grace = time.Second

// Runner runs installed hooks.
type Runner struct {
	Dir     string        // the hooks folder
	Timeout time.Duration // for each hook; 0 means DefaultTimeout
	Env     []string      // nil means this process's
	// Stdout and Stderr receive the hook's output as it comes; nil drops it.
	// Two goroutines write to them, unless they are the same writer.
	Stdout, Stderr io.Writer
}

// Run runs one hook from List in a process group of its own, reading
// /dev/null. The group is killed at the timeout, or when ctx ends.
//
// The error says in words what went wrong. If the hook failed by itself, the
// error wraps an *exec.ExitError. If Run killed it, the error wraps the reason
// instead, which is ErrTimeout or the cause of ctx.
func (r Runner) Run(ctx context.Context, hook string, args ...string) error {
	timeout := cmp.Or(r.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", ErrTimeout, timeout))
	defer cancel()
	file, err := filepath.Abs(filepath.Join(r.Dir, hook))
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, file, args...)
	cmd.Env, cmd.WaitDelay = r.Env, grace
	output, err := relayOutput(cmd, r.Stdout, r.Stderr)
	if err != nil {
		return err
	}
	defer output.finish(ctx)
	// Pdeathsig kills the hook even if we get SIGKILL. The kernel sends it when
	// the thread that started the hook ends, so we keep that thread until then.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	stopped := false
	cmd.Cancel = func() error {
		stopped = true
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	}

	err = cmd.Run()
	switch {
	case stopped:
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		return fmt.Errorf("%w, and was killed", context.Cause(ctx))
	case err == nil:
		return nil
	case cmd.Process == nil && ctx.Err() != nil:
		return context.Cause(ctx)
	}
	if cause := CheckShebang(file); cause != nil {
		return fmt.Errorf("%w (%w)", cause, files.Cause(err))
	}
	return files.Cause(err)
}
