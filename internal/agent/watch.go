package agent

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync"
)

const (
	// An editor saves in several steps. The watcher looks once the events have
	// paused for eventPause, and at the latest longestDelay after the first.
	eventPause   = 50 * time.Millisecond
	longestDelay = 300 * time.Millisecond
	// watchRetry is the pause while another program is at work on the hooks.
	// Nothing tells us when it has ended.
	watchRetry = 200 * time.Millisecond
)

// watcher records edits and reverses overwrites. It runs beside the daemon's
// passes, which can be busy for minutes.
type watcher struct {
	DaemonOptions
	log *quietLog
	// passed asks for a look after each pass, in case an event was missed.
	passed chan struct{}

	settings *Node
	// notify is nil until there is something to watch.
	notify *fsnotify.Watcher
	events <-chan fsnotify.Event
	errors <-chan error
	// linked are the files that links among the hooks lead to.
	linked []string
	// shipped has the copies of every revision seen so far. snapd unmounts one
	// whose refresh fails, and its hooks must not be taken for edits then.
	shipped map[string][]sync.Copy
}

func newWatcher(o DaemonOptions) *watcher {
	return &watcher{DaemonOptions: o, log: newQuietLog(o.Log, time.Now), passed: make(chan struct{}, 1), shipped: map[string][]sync.Copy{}}
}

// afterPass asks the watcher to look at the hooks. It never blocks.
func (w *watcher) afterPass() {
	select {
	case w.passed <- struct{}{}:
	default:
	}
}

// run watches the hooks until ctx ends.
func (w *watcher) run(ctx context.Context) {
	defer w.log.close()
	defer func() {
		if w.notify != nil {
			_ = w.notify.Close()
		}
	}()
	timer := time.NewTimer(0)
	defer timer.Stop()
	var firstEvent time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.events:
			if !w.concernsAHook(event.Name) {
				continue
			}
			if firstEvent.IsZero() {
				firstEvent = time.Now()
			}
			timer.Reset(min(eventPause, longestDelay-time.Since(firstEvent)))
		case <-w.errors: //nolint:errcheck // Whatever went wrong, events may be lost, so we look at everything.
			timer.Reset(0)
		case <-w.passed:
			if firstEvent.IsZero() {
				timer.Reset(0)
			}
		case <-timer.C:
			firstEvent = time.Time{}
			if w.look(ctx) {
				timer.Reset(watchRetry)
			}
		}
	}
}

func (w *watcher) concernsAHook(file string) bool {
	hooks := w.settings.Hooks
	return files.Within(file, hooks) && !strings.HasPrefix(file, hooks+"/.hook-sync") || slices.Contains(w.linked, file)
}

// look records the edits and logs what it finds. It reports whether to look again
// soon, even with no event.
func (w *watcher) look(ctx context.Context) (again bool) {
	// There are no settings while snapd moves "current". The last ones are used meanwhile.
	if s, err := w.Settings(); err == nil {
		w.settings = s
	}
	if w.settings == nil || !w.settings.RecordsEdits() {
		return false
	}
	// This comes first, so that no change falls between the look and the watch.
	notifyErr := w.watchFolders()
	w.log.outcome("the notice of changed hooks", notifyErr)
	plan, err := w.record(ctx)
	if ctx.Err() == nil {
		w.log.outcome("the watch for edits", err)
	}
	if err != nil {
		return false
	}
	for _, item := range plan.Items {
		switch {
		case item.Saved != "":
			w.Log("warning: %s: %s; it is saved as %s", item.Path, item.Reason, item.Saved)
		case item.Overwritten != 0:
			w.Log(`warning: %s: %s; bring it back with "hook-sync undo %d"`, item.Path, item.Reason, item.Overwritten)
		case item.Restored || item.Action.Changes():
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
	if o.Earlier != nil {
		for name, copies := range w.shipped {
			o.Earlier[name] = append(o.Earlier[name], copies...)
		}
		for name, hook := range o.Shipped.Hooks {
			if c := (sync.Copy{Kind: sync.File, Sum: hook.Sum, Executable: hook.Executable}); !slices.Contains(w.shipped[name], c) {
				w.shipped[name] = append(w.shipped[name], c)
			}
		}
	}
	return sync.Watch(ctx, o)
}

// watchFolders asks for the events of the hooks folder and all below it, of its
// parent in case it is replaced, and of the folders that links lead to.
func (w *watcher) watchFolders() error {
	if w.notify == nil {
		notify, err := fsnotify.NewWatcher()
		if err != nil {
			return err
		}
		w.notify, w.events, w.errors = notify, notify.Events, notify.Errors
	}
	folders := []string{filepath.Dir(w.settings.Hooks)}
	w.linked = nil
	_ = filepath.WalkDir(w.settings.Hooks+"/", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // What cannot be listed cannot be watched. Each pass still looks at it.
		case entry.IsDir() && !w.concernsAHook(filepath.Clean(file)):
			return fs.SkipDir
		case entry.IsDir():
			folders = append(folders, file)
		case entry.Type() == fs.ModeSymlink:
			// A link to /dev/null switches a hook off, and /dev is a busy folder.
			target, _ := filepath.EvalSymlinks(file)
			if info, err := os.Stat(target); err == nil && info.Mode().IsRegular() {
				w.linked, folders = append(w.linked, target), append(folders, filepath.Dir(target))
			}
		}
		return nil
	})
	for _, folder := range folders {
		if err := w.notify.Add(folder); err != nil && !files.Absent(err) {
			return err
		}
	}
	return nil
}
