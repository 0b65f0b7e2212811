package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/status"
)

// retryRefresh is the pause before a refresh that did not finish is tried again.
const retryRefresh = time.Minute

// DaemonOptions describes a daemon.
type DaemonOptions struct {
	// Settings is called for each pass, so a changed config needs no restart.
	Settings    func() (*Node, error)
	Every       time.Duration
	HookTimeout time.Duration
	// Synced and Refreshed receive the report of each refresh: after its sync, and at its end.
	Synced, Refreshed func(*Report)
	// AfterPass, if set, is called after each refresh and each pass, and when the
	// stale mounts change. Its error is logged like a hook's failure.
	AfterPass func(context.Context, *Node) error
	// Log writes one line. Log and Settings are called from more than one goroutine.
	Log func(format string, args ...any)
}

type daemon struct {
	DaemonOptions
	log     *quietLog
	watcher *watcher
	// folders are those of the snap revision that was last refreshed.
	folders [2]string
	// retry is when to refresh again; zero if there is no need.
	retry time.Time
	// otherProcess is set if the retry is for another process's refresh.
	otherProcess bool
	// leave gives up the lock that shows others that a daemon runs.
	leave func()
	// handedBack is set once no other snap is left with our opt-out file and no daemon.
	handedBack bool
}

// RunDaemon returns nil once ctx ends. Only bad settings or a broken package at the
// start are an error: later on, the hooks must go on running.
func RunDaemon(ctx context.Context, o DaemonOptions) error {
	o.Settings, o.AfterPass = withOneCache(o.Settings), oneAtATime(o.AfterPass)
	d := &daemon{DaemonOptions: o, log: newQuietLog(o.Log, time.Now), watcher: newWatcher(o), leave: func() {}}
	defer d.log.close()
	defer func() { d.leave() }()
	s, err := o.Settings()
	if err != nil {
		return err
	}
	var background stdsync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { d.watcher.run(ctx) })
	if s.Machine().RunsOwnHooks() { // The first refresh has to know whose restart it is.
		d.arrange(ctx, s)
	}
	if err := d.refresh(ctx, s); errors.Is(err, ErrBrokenPackage) {
		return err
	} else if ctx.Err() == nil {
		d.log.outcome("the refresh", err)
	}
	d.arrange(ctx, s)
	background.Go(func() { watchMounts(ctx, o) })
	for ctx.Err() == nil {
		if s != nil {
			d.afterPass(ctx, s)
		}
		select {
		case <-ctx.Done():
		case <-time.After(o.Every):
			s = d.pass(ctx)
		case <-d.watcher.optOutGone:
			s = d.pass(ctx)
		}
	}
	return nil
}

// pass refreshes if that is due, and otherwise runs a reconcile pass. It returns the
// settings that it used, or nil if there are none, as while snapd moves "current".
func (d *daemon) pass(ctx context.Context) *Node {
	s, err := d.Settings()
	d.log.outcome("the layout", err)
	if err != nil {
		return nil
	}
	d.log.outcome("the config", s.ConfigErr)
	d.arrange(ctx, s)
	// An unfinished record means that another process is in its refresh, or was
	// killed in it. If the record is still unfinished at the retry, we take over.
	if l, err := s.readRecord(); err == nil && l.Revision.unfinished() && d.retry.IsZero() {
		d.retry, d.otherProcess = time.Now().Add(retryRefresh), true
	} else if d.otherProcess && !l.Revision.unfinished() {
		d.retry, d.otherProcess = time.Time{}, false
	}
	if snapFolders(s) != d.folders || !d.retry.IsZero() && time.Now().After(d.retry) {
		if err := d.refresh(ctx, s); ctx.Err() == nil {
			d.log.outcome("the refresh", err)
		}
		return s
	}
	result, err := reconcile(ctx, Options{Settings: s, HookTimeout: d.HookTimeout})
	if ctx.Err() == nil {
		d.log.outcome("the reconcile pass", err)
		d.logRuns(result.Runs, s.pendingNote(ctx))
		d.log.printed("warning", strings.Join(result.Notes, "\n"))
	}
	return s
}

// arrange shows that a daemon runs, and settles who restarts a snap's pods.
func (d *daemon) arrange(ctx context.Context, s *Node) {
	// The lock is taken anew each time, because its file goes if the state folder is deleted.
	leave, lockErr := s.daemonLock().Join(ctx)
	if lockErr == nil {
		d.leave()
		d.leave = leave
	}
	notes, err := s.arrangeRestart(ctx)
	// A host package's daemon runs beside the one that looks after a snap, and may start first.
	if !d.handedBack && s.Package == "" && lockErr == nil {
		more, otherErr := s.handBackAbandoned(ctx)
		notes, err, d.handedBack = append(notes, more...), cmp.Or(err, otherErr), otherErr == nil
	}
	for _, note := range notes {
		d.Log("warning: %s", note)
	}
	if ctx.Err() == nil {
		d.log.outcome("the choice of who restarts pods", cmp.Or(err, lockErr))
	}
}

// pendingNote says what a pending restart waits for, if that is normal, or that it is the operator's.
func (s *Node) pendingNote(ctx context.Context) string {
	if !s.isPending() {
		return ""
	}
	snapshot, _ := s.Snapshot(ctx) // The restart reports what cannot be read.
	if r := snapshot.Restart; r.By == status.ByOperator || r.By == status.ByEditedHook {
		return r.Others()
	}
	return snapshot.Restart.Waiting(time.Now())
}

func (d *daemon) refresh(ctx context.Context, s *Node) error {
	d.folders, d.retry, d.otherProcess = snapFolders(s), time.Time{}, false
	report, err := Run(ctx, Options{Settings: s, HookTimeout: d.HookTimeout, Synced: d.Synced, Daemon: true})
	if err != nil || report.Unfinished {
		d.retry = time.Now().Add(retryRefresh)
	}
	if err == nil {
		d.logRuns(report.Runs, report.RestartWaiting)
		report.Runs = []events.Run{} // the log has them
		d.Refreshed(report)
	}
	return err
}

// logRuns logs how the hooks ran. During a normal wait in a rollout, it logs that
// in place of a failure of the hook that asked for the restart.
func (d *daemon) logRuns(runs []events.Run, rolloutWait string) {
	d.log.runs(slices.DeleteFunc(slices.Clone(runs), func(run events.Run) bool { return run.WaitsForRestart && rolloutWait != "" }))
	d.log.printed("the restart", rolloutWait)
}

// afterPass has the watcher look for edits, and reports on the node, after each refresh and each pass.
func (d *daemon) afterPass(ctx context.Context, s *Node) {
	if s.RecordsEdits() {
		d.watcher.afterPass()
	}
	if err := d.AfterPass(ctx, s); ctx.Err() == nil {
		d.log.outcome("the report on this node", err)
	}
}

// snapFolders has the data folder too, because the links to the two do not move at the
// same instant. A refresh in between sets the marker in the old revision's data.
func snapFolders(s *Node) (folders [2]string) {
	if s.Snap == nil {
		return folders
	}
	return [2]string{s.Snap.Mount, s.Snap.Data}
}

// oneAtATime lets the passes and the checks of mounts share a function. The result
// is never nil, even if that function is.
func oneAtATime(report func(context.Context, *Node) error) func(context.Context, *Node) error {
	var mu stdsync.Mutex
	return func(ctx context.Context, s *Node) error {
		if report == nil {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		return report(ctx, s)
	}
}
