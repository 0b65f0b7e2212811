package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// workspace is the hooks folder and the state folder, open and locked, with the
// parts that work on them. The planner reads both folders and makes a Plan. The
// applier carries the plan out. The history reads what earlier plans did.
type workspace struct {
	installed *transaction.Dir
	store     *store
	history   *history
	planner   *planner
	applier   applier
	notes     *notes
	unlock    func()
}

// notes are the warnings of one call that concern no single hook.
type notes []string

// add ignores a note that an earlier attempt has made already.
func (n *notes) add(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

func (o Options) lock() stored.Lock {
	return stored.Lock{State: o.State, Name: "sync", Wait: stored.LockTimeout, Waiting: o.Waiting}
}

// openWorkspace locks and opens the folders, and recovers from an interrupted
// change. It returns a workspace to close even with an error.
func (o Options) openWorkspace(ctx context.Context) (w *workspace, err error) {
	if o.open == nil {
		o.open = files.Open
	}
	other := cmp.Or[OtherWriter](o.OtherWriter, noOtherWriter{})
	w = &workspace{installed: &transaction.Dir{Path: o.Hooks}, notes: new(notes)}
	w.store = &store{path: o.State, state: state{records: map[string]record{}}, notes: w.notes}
	w.history = &history{store: w.store, installed: w.installed, unarchived: map[ID]*change{}}
	w.planner = &planner{
		tree: o.Shipped, earlier: o.Earlier, revision: o.Revision, mayMerge: o.Merge,
		restoresEdits: o.RestoreEdits, otherWriter: other,
		installed: w.installed, store: w.store, history: w.history,
	}
	lock := o.lock().Take
	w.applier = &writer{
		open: o.open, tree: o.Shipped, otherWriter: other,
		installed: w.installed, store: w.store, history: w.history, notes: w.notes,
	}
	if o.DryRun {
		lock = o.lock().Share
		w.applier = &dryRun{installed: w.installed, tree: o.Shipped, store: w.store, history: w.history, notes: w.notes}
	}

	if o.Hooks == "" || o.State == "" {
		return w, errors.New("sync: Options.Hooks and Options.State are required")
	}
	if w.unlock, err = lock(ctx); err != nil {
		return w, err
	}
	if w.store.fs, err = o.openFolder("state", o.State); err != nil {
		return w, err
	}
	if w.installed.FS, err = o.openFolder("hooks", o.Hooks); err != nil {
		return w, err
	}
	if err := w.store.load(); err != nil {
		return w, err
	}
	if err := w.store.checkHooksFolder(o.Hooks); err != nil {
		return w, err
	}
	w.planner.recordsEdits = o.RecordEdits || o.RestoreEdits || w.store.state.recordsEdits()
	if err := w.applier.recover(); err != nil {
		return w, withHint(fmt.Errorf("cannot recover the interrupted change in %q: %w", o.Hooks, err))
	}
	return w, nil
}

// openFolder returns nil for a folder that does not exist.
func (o Options) openFolder(role, dir string) (files.FS, error) {
	fsys, err := o.open(dir)
	switch {
	case err == nil:
		return fsys, nil
	case !errors.Is(err, fs.ErrNotExist):
		err = files.Cause(err)
	case isLink(dir):
		err = errors.New("it is a broken link")
	default:
		return nil, nil
	}
	return nil, hint.With(fmt.Errorf("cannot open the %s folder %q: %w", role, dir, err), "fix it, or name another with --%s", role)
}

// allNotes returns what the call has to tell its caller.
func (w *workspace) allNotes() []string {
	if w.store.damage != nil {
		return append(*w.notes, fmt.Sprintf("%s is ignored, and a sync sets it aside: %v", stateFile, w.store.damage))
	}
	return *w.notes
}

func (w *workspace) close() {
	for _, fsys := range []files.FS{w.installed.FS, w.store.fs} {
		if fsys != nil {
			_ = fsys.Close()
		}
	}
	if w.unlock != nil {
		w.unlock()
	}
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

func isLink(file string) bool {
	_, err := os.Readlink(file)
	return err == nil
}

// planAndApply plans anew if a hook was saved between the plan and its step.
func (w *workspace) planAndApply(ctx context.Context, o Options, plan func(*planner) (*Plan, error)) (*Plan, error) {
	if w.store.damage != nil {
		w.planner.noteMissingHooks()
	}
	const attempts = 5
	for attempt := 1; ; attempt++ {
		var p *Plan
		err := w.recordEdits(ctx, o)
		if err == nil {
			if p, err = plan(w.planner); err != nil {
				return nil, err
			}
			err = w.applier.apply(ctx, p)
		}
		if errors.Is(err, transaction.ErrRaced) && attempt < attempts {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("cannot change the hooks in %q: %w", o.Hooks, err)
		}
		p.Notes = append(w.allNotes(), p.Notes...)
		return p, nil
	}
}
