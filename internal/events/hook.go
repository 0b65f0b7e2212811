package events

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/report"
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

// snapd refuses to refresh a snap while any process of one of its hooks or
// commands is running. It knows them by their cgroup, which is a scope. The
// processes of a service do not count, because snapd stops the service.
var (
	snapScope   = regexp.MustCompile(`/snap\.[^/]+\.scope$`)
	snapService = regexp.MustCompile(`/snap\.[^/]+\.service$`)
)

// InSnap says how a pass that runs inside a snap was started.
type InSnap int

// The values of InSnap.
const (
	NotInSnap InSnap = iota
	// SnapCommand is any command but refresh.
	SnapCommand
	// SnapRefresh is the command that a snap's own hooks call.
	SnapRefresh
)

// blocksRefresh reports whether a process that a hook leaves behind would block the
// snap's next refresh.
func blocksRefresh(caller InSnap, cgroups []procfs.Cgroup) bool {
	isIn := func(unit *regexp.Regexp) bool {
		return slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return unit.MatchString(c.Path) })
	}
	return caller != NotInSnap && !isIn(snapService) && (caller == SnapRefresh || isIn(snapScope))
}

// watchLeftovers returns a function to call after the last hook. That ends what the
// hooks left behind if it would block the snap's next refresh, and returns a warning
// about it. The outermost pass does so for those that its hooks start.
func (p Pass) watchLeftovers() (finish func() []string) {
	if p.Nested || !blocksRefresh(p.InSnap, program.Cgroups()) {
		return func() []string { return nil }
	}
	end := program.Track()
	return func() []string {
		ended := end()
		if len(ended) == 0 {
			return nil
		}
		return []string{fmt.Sprintf("a hook of %s.d left %s running; that would block the snap's next refresh, so it was ended; "+
			"start a lasting process with systemd-run", p.Event, report.Some(ended, 3, len(ended)))}
	}
}
