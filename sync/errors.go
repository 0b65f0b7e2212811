package sync

import (
	"errors"

	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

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
