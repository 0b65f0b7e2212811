package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync"
)

const (
	// An editor saves in several steps. The watcher scans once the events have
	// paused for eventPause, and at the latest longestDelay after the first.
	eventPause   = 20 * time.Millisecond
	longestDelay = 300 * time.Millisecond
	// watchRetry is the pause while one of the snap's hooks runs. Nothing tells us
	// when it has ended.
	watchRetry = 100 * time.Millisecond
	// scanEvery is for changes that make no event, such as another machine's over NFS.
	// A scan hashes every hook, so it does not follow each pass.
	scanEvery = time.Minute
)

// watcher records edits and reverses overwrites. It runs beside the daemon's
// passes, which can be busy for minutes.
type watcher struct {
	DaemonOptions
	log *quietLog
	// passed asks after each pass whether a scan is due.
	passed chan struct{}
	// changed receives the events, as one for any number of them.
	changed chan struct{}
	// optOutGone receives each deletion in the opt-out file's folder. It asks for a pass at
	// once, which puts our file back before the snap's own hook finds the way clear.
	optOutGone chan struct{}

	settings *Node
	// nextScan is when to scan even if the settings are the same, and no event has come.
	nextScan time.Time
	// Each inotify is nil until there is something to watch.
	inotify, optOutInotify *os.File
	// release is set while we hold the watchLock.
	release func()
}

func newWatcher(o DaemonOptions) *watcher {
	return &watcher{
		DaemonOptions: o, log: newQuietLog(o.Log, time.Now),
		passed: make(chan struct{}, 1), changed: make(chan struct{}, 1), optOutGone: make(chan struct{}, 1),
	}
}

// afterPass has the watcher scan the hooks if that is due. It never blocks.
func (w *watcher) afterPass() { signal(w.passed) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run watches the hooks until ctx ends.
func (w *watcher) run(ctx context.Context) {
	defer w.log.close()
	defer w.releaseWatchLock()
	defer func() { _, _ = w.inotify.Close(), w.optOutInotify.Close() }()
	timer := time.NewTimer(0)
	defer timer.Stop()
	var deadline time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
			if deadline.IsZero() && w.settings.IsOutsideSnap() && w.settings.Snap.Hooks().Running() != "" {
				// The hook may fail and be gone before we look, and leave no other trace.
				w.releaseWatchLock()
				deadline = time.Now()
			} else if deadline.IsZero() {
				deadline = time.Now().Add(longestDelay)
			}
			timer.Reset(min(eventPause, time.Until(deadline)))
		case <-w.passed:
			if deadline.IsZero() && w.isScanDue() {
				timer.Reset(0)
			}
		case <-timer.C:
			deadline = time.Time{}
			if w.scan(ctx) {
				timer.Reset(watchRetry)
			}
		}
	}
}

func (w *watcher) isScanDue() bool {
	s, err := w.Settings()
	return time.Now().After(w.nextScan) || err == nil && (s.Defaults != w.settings.Defaults || s.RestoresEdits() != w.settings.RestoresEdits())
}

// scan records the edits and logs what it finds. It reports whether to scan again
// soon, even with no event.
func (w *watcher) scan(ctx context.Context) (again bool) {
	w.nextScan = time.Time{}
	// There are no settings while snapd moves "current". The last ones are used meanwhile.
	if s, err := w.Settings(); err == nil {
		w.settings = s
	}
	if w.settings == nil || !w.settings.RecordsEdits() {
		w.releaseWatchLock()
		return false
	}
	// This comes first, so that no change falls between the scan and the watch.
	notifyErr := errors.Join(w.watchFolders(), w.watchOptOut())
	w.log.outcome("the notice of changed hooks", notifyErr)
	plan, err := w.record(ctx)
	if ctx.Err() == nil {
		w.log.outcome("the watch for edits", err)
	}
	if err != nil || notifyErr != nil || plan.Retry {
		w.releaseWatchLock()
	}
	if err != nil {
		return false
	}
	w.nextScan = time.Now().Add(scanEvery)
	for _, item := range plan.Items {
		switch {
		case item.Saved != "":
			w.Log("warning: %s: %s; it is saved as %s", item.Path, item.Reason, item.Saved)
		case item.Overwritten != 0:
			w.Log(`warning: %s: %s; bring it back with "hook-sync undo %d"`, item.Path, item.Reason, item.Overwritten)
		default:
			w.Log("%s %s: %s", item.Action, item.Path, item.Reason)
		}
	}
	w.log.printed("the watch for edits", strings.Join(plan.Notes, "\n"))
	return plan.Retry || notifyErr != nil
}

func (w *watcher) record(ctx context.Context) (*sync.Plan, error) {
	o, err := w.settings.OpenShipped(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer o.Shipped.Close()
	plan, err := sync.Watch(ctx, o)
	if err == nil && !plan.Retry && w.release == nil && o.OtherWriter != nil && !o.DryRun {
		// If another daemon has the lock, that one is watching.
		w.release, _ = w.settings.watchLock().Take(ctx)
	}
	return plan, err
}

func (w *watcher) releaseWatchLock() {
	if w.release != nil {
		w.release()
		w.release = nil
	}
}

// watchFolders asks for the events of the hooks folder and all below it, and of the
// files that links lead to. It calls inotify itself, because fsnotify does not tell
// when a file is closed, and until then an edit does not count.
func (w *watcher) watchFolders() (err error) {
	if w.inotify == nil {
		if w.inotify, err = newInotify(w.changed); err != nil {
			return err
		}
	}
	const changes = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF
	watch := func(file string) error { return addWatch(w.inotify, changes, file) }
	if snap := w.settings.Snap; w.settings.IsOutsideSnap() {
		// A configure hook whose cp fails is gone a moment later, so it is noticed when
		// its script is read. Each revision has a script of its own.
		configure := addWatch(w.inotify, unix.IN_ACCESS, filepath.Join(snap.Mount, "meta/hooks/configure"))
		stamp := w.settings.Machine().SnapProfile().Hooks.ConfigureStamp
		if err := errors.Join(configure, watch(filepath.Dir(snap.Mount)), watch(stamp)); err != nil {
			return err
		}
	}
	folder := w.settings.Hooks
	if !files.Present(folder) {
		return watch(filepath.Dir(folder))
	}
	return filepath.WalkDir(folder+"/", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // What cannot be listed cannot be watched. Each scan still tries it.
		case entry.IsDir() && strings.HasPrefix(file, folder+"/.hook-sync"):
			return fs.SkipDir
		case entry.IsDir():
			return watch(file)
		case entry.Type() == fs.ModeSymlink:
			// A link to /dev/null switches a hook off, and that is a busy file.
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				return watch(file)
			}
		}
		return nil
	})
}

func (w *watcher) watchOptOut() (err error) {
	if !w.settings.Machine().RunsOwnHooks() {
		return nil
	}
	if w.optOutInotify == nil {
		if w.optOutInotify, err = newInotify(w.optOutGone); err != nil {
			return err
		}
	}
	return addWatch(w.optOutInotify, unix.IN_DELETE|unix.IN_MOVED_FROM, filepath.Dir(w.settings.OptOut))
}

func newInotify(events chan<- struct{}) (*os.File, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	inotify := os.NewFile(uintptr(fd), "inotify")
	go forwardEvents(inotify, events)
	return inotify, nil
}

// addWatch ignores a file that does not exist.
func addWatch(inotify *os.File, events uint32, file string) error {
	if _, err := unix.InotifyAddWatch(int(inotify.Fd()), file, events); !files.Absent(err) {
		return err
	}
	return nil
}

// forwardEvents returns when inotify is closed. It does not matter which file an event
// is about, or whether events were lost, because each scan is of all the hooks.
func forwardEvents(inotify *os.File, changed chan<- struct{}) {
	events := make([]byte, 16<<10)
	for {
		if _, err := inotify.Read(events); err != nil {
			return
		}
		signal(changed)
	}
}
