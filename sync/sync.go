// Package sync brings installed hooks up to date without losing an edit.
//
// A hook has three copies: the shipped one in the package, the recorded one,
// which is the shipped copy as of the last sync that accepted it, and the
// installed one. Comparing them gives a Plan, which is carried out as one
// transaction: after a failure, a kill or a power cut, the next call that
// writes finds all of it done or rolls all of it back. Whatever is replaced or
// removed moves to the history.
//
// Any number of processes may call at once: a lock orders them.
package sync

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// Options says what to work on.
type Options struct {
	// Shipped is the package's tree. Recover, List, History and Last need none.
	Shipped *hooks.Tree
	// Hooks and State are folders, which are created when needed.
	Hooks, State string
	// Revision labels the change. "" means the last one given.
	Revision string
	// Earlier adds to the earlier shipped copies that the manifest lists.
	Earlier map[string][]Copy
	// Merge lets Run merge an edit with a shipped change that it does not touch.
	Merge bool
	// RecordEdits is for a hooks folder that another program may overwrite with
	// the shipped tree. Each call then records the edits that it sees, and saves to
	// the history those that have been replaced. Once a state has such records,
	// every call keeps them up to date.
	RecordEdits bool
	// RestoreEdits is RecordEdits, and also makes Run reverse an overwrite and then
	// sync as usual. Without it, an overwritten edit is only reported.
	RestoreEdits bool
	// OtherWriter, if set, is that program. A call that has to change a hook waits
	// up to three minutes for it to end, and then returns ErrBusy.
	OtherWriter OtherWriter
	// DryRun returns the same plan, and writes nothing at all.
	DryRun bool
	// Waiting, if set, is told who holds the lock during a long wait.
	Waiting func(holder string)

	open files.Opener
	// neverWait makes a call return at once if OtherWriter is in the way.
	neverWait bool
	// putsBack makes a call restore edits without a transaction. See putback.go.
	putsBack bool
}

// Run syncs the installed hooks with the shipped ones. A conflict is no error.
// After an error the hooks are as they were, or will be once Recover succeeds.
func Run(ctx context.Context, o Options) (*Plan, error) {
	return o.change(ctx, (*planner).planSync)
}

// Recover finishes or rolls back an interrupted change. Afterwards it calls the given
// function, while no other change can begin. With nothing to recover it writes
// nothing. The notes say what it did.
func Recover(ctx context.Context, o Options, then func() error) (notes []string, err error) {
	release, err := o.lock().Share(ctx)
	if err != nil {
		return nil, err
	}
	if !exists(filepath.Join(o.State, transaction.JournalFolder)) && !exists(filepath.Join(o.Hooks, transaction.StagingFolder)) {
		defer release()
		return nil, then()
	}
	release()
	err = o.whenAlone(ctx, func() error {
		w, err := o.openWorkspace(ctx)
		defer w.close()
		if err != nil && !errors.Is(err, transaction.ErrNotArchived) {
			return err
		}
		notes = w.allNotes()
		return then()
	})
	return notes, err
}

// List returns the entries of an event as they are once an interrupted change
// is finished or rolled back. It writes nothing.
func List(ctx context.Context, o Options, event string) ([]hooks.Entry, error) {
	o.DryRun = true
	w, err := o.openWorkspace(ctx)
	defer w.close()
	if err != nil && !errors.Is(err, ErrNewerState) {
		return nil, err
	}
	return w.planner.newPlan(Syncing).Event(event)
}

// Synced describes the last sync.
type Synced struct {
	Revision string
	// Source is the Dir of the tree that was synced from.
	Source string
	// Never is set if there has been no sync, and none of the shipped hooks is installed.
	// The operator's own hooks do not count, unless Options.Shipped is nil.
	Never bool
}

// Last describes the last sync. It writes nothing.
func Last(ctx context.Context, o Options) (Synced, error) {
	o.DryRun = true
	w, err := o.openWorkspace(ctx)
	defer w.close()
	if err != nil {
		return Synced{}, err
	}
	return Synced{
		Revision: string(w.store.state.Revision),
		Source:   string(w.store.state.Source),
		Never:    w.planner.isBeforeFirstSync(),
	}, nil
}

// change makes one change to the hooks, as plan describes it.
func (o Options) change(ctx context.Context, plan func(*planner) (*Plan, error)) (p *Plan, err error) {
	if o.Shipped == nil {
		return nil, errors.New("sync: Options.Shipped is nil")
	}
	err = o.whenAlone(ctx, func() error {
		w, err := o.openWorkspace(ctx)
		defer w.close()
		if err == nil {
			p, err = w.planAndApply(ctx, o, plan)
		}
		return err
	})
	return p, err
}

// The refusals that a caller can tell apart with errors.Is. After each of them,
// the hooks are as they were.
var (
	// ErrNewerState means that a later release wrote the state.
	ErrNewerState = stored.ErrNewer
	// ErrBusy means that another process did not finish its work on the hooks in time.
	ErrBusy = stored.ErrBusy
	// ErrChanged means that someone else changed a hook meanwhile.
	ErrChanged = transaction.ErrRaced
	// ErrOtherHooksFolder means that the state belongs to another hooks folder.
	ErrOtherHooksFolder = errors.New("the state belongs to another hooks folder")
	// ErrUnknownHook means that a name is not that of a shipped hook.
	ErrUnknownHook = errors.New("there is no such hook")
	// ErrUnknownEntry means that the history has no entry with that ID, or none at all.
	ErrUnknownEntry = errors.New("there is no such history entry")
	// ErrCannotUndo means that an entry is damaged, or that no part of it can be reversed.
	ErrCannotUndo = errors.New("the change cannot be undone")
	// ErrCannotMerge means that an edit and the shipped change have to be merged by hand.
	ErrCannotMerge = errors.New("the changes cannot be merged")
	// ErrBadContent means that content has conflict markers, or is a script that does not parse.
	ErrBadContent = errors.New("the content cannot be installed")
	// ErrSyncFirst means that a hook cannot be resolved until a sync has changed it.
	ErrSyncFirst = errors.New("a sync is needed first")
	// ErrNotWritable means that a hook is immutable, a mount point, below a link or in a read-only folder.
	ErrNotWritable = errors.New("the hook cannot be written")
)
