package events

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// runHook runs one hook, and fills in run.
func (p Pass) runHook(ctx context.Context, run *Run) {
	var output tail
	runner := hooks.Runner{
		Dir: p.Folders.Hooks, Timeout: p.hookTimeout(), Env: p.Env,
		Stdout: output.tee(p.Stdout), Stderr: output.tee(p.Stderr),
	}
	err := runner.Run(ctx, run.Path, p.Args...)
	run.Outcome, run.Reason = outcome(ctx, err)
	run.Output, run.runAgain = output.String(), asksToRunAgain(err)
	run.WaitsForRestart = run.runAgain && p.Event != PostRefresh && files.Present(p.Marker)
}

// restartMargin is what a restart needs beyond its own timeout, to lift its cordon and save its status.
const restartMargin = 30 * time.Second

// hookTimeout gives a hook's time limit. Unless the operator has set one, a hook
// gets as long as a restart may take while one is pending, since it may be the one to do it.
func (p Pass) hookTimeout() time.Duration {
	if p.Timeout != 0 || !files.Present(p.Marker) {
		return p.Timeout
	}
	return max(p.RestartTimeout+restartMargin, hooks.DefaultTimeout)
}

// asksToRunAgain reports whether a hook exited with EX_TEMPFAIL.
func asksToRunAgain(err error) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.ExitCode() == 75
}

// outcome turns the runner's error into an outcome and its reason.
func outcome(ctx context.Context, err error) (Outcome, string) {
	switch {
	case err == nil:
		return OK, ""
	case ctx.Err() != nil:
		return Unfinished, context.Cause(ctx).Error()
	case errors.Is(err, hooks.ErrSkipped):
		return Skipped, "it was removed or disabled during the pass"
	case asksToRunAgain(err):
		return Failed, fmt.Sprintf("%v: work remains for the next pass", err)
	case hint.Of(err) != "":
		return Failed, fmt.Sprintf("%v; %s", err, hint.Of(err))
	}
	return Failed, err.Error()
}

const tailSize = 2 << 10

// tail keeps the end of a hook's output, however much it prints.
type tail struct {
	mu   sync.Mutex
	data []byte
}

type teeWriter struct {
	tail *tail
	also io.Writer
}

// tee returns a writer that also passes the output on to w, unless that is nil.
func (t *tail) tee(w io.Writer) io.Writer { return teeWriter{t, w} }

// Write never fails: a log that is full or closed must not break the hook.
func (w teeWriter) Write(p []byte) (int, error) {
	w.tail.add(p)
	if w.also != nil {
		_, _ = w.also.Write(p)
	}
	return len(p), nil
}

func (t *tail) add(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p[max(0, len(p)-tailSize):]...)
	if extra := len(t.data) - tailSize; extra > 0 {
		t.data = append(t.data[:0], t.data[extra:]...)
	}
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
