package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// applier is all that differs between a real run and a dry run.
type applier interface {
	// recover completes or rolls back an interrupted change.
	recover() error
	// apply carries out a plan.
	apply(context.Context, *Plan) error
}

// writer is the applier of a real run. It turns a plan into a transaction.
type writer struct {
	open        files.Opener
	tree        *hooks.Tree
	otherWriter OtherWriter
	installed   *transaction.Dir
	store       *store
	history     *history
	notes       *notes
	// pruneDue is set once this call has added an entry after which to prune.
	pruneDue bool
	// objectsDue is set once a record has let go of an edit's content.
	objectsDue bool
}

func (w *writer) transaction() transaction.Transaction {
	return transaction.Transaction{Hooks: w.installed, State: w.store.fs}
}

func (w *writer) journal() *journal {
	return &journal{installed: w.installed, store: w.store, save: w.store.save, notes: w.notes}
}

func (w *writer) recover() error {
	if exists(filepath.Join(w.installed.Path, transaction.StagingFolder)) {
		release, running := w.otherWriter.Exclude()
		defer release()
		if running != "" {
			return otherWriterError(running)
		}
	}
	note, err := w.transaction().Recover(w.journal())
	if note != "" {
		w.notes.add("%s", note)
	}
	return err
}

func (w *writer) apply(ctx context.Context, p *Plan) error {
	w.recordModes(p)
	next, changed := w.store.after(p)
	for name, r := range p.records {
		last := w.store.state.records[name]
		w.objectsDue = w.objectsDue || last.SavedEdit.isText() && last.SavedEdit.Edit != r.SavedEdit.Edit || last.Draft.Kind == File && last.Draft != r.Draft
	}
	if len(p.steps) == 0 {
		if changed {
			if err := w.saveRecords(p, next); err != nil {
				return withHint(err)
			}
		}
		w.pruneAfter(p, false)
		return nil
	}
	c, err := w.history.newChange(p)
	// The record of a deleted hook counts only if there is a hooks folder.
	if err == nil && (c.changesHooks() || c.Command == Applying) {
		release, running := w.otherWriter.Exclude()
		defer release()
		if running != "" {
			return otherWriterError(running)
		}
		err = w.prepareFolders(p, c)
	}
	if err != nil {
		return withHint(err)
	}
	if err := w.commit(ctx, p, c, next); err != nil {
		// What is on disk decides what to roll back, just as after a kill.
		if _, recoverErr := w.transaction().Recover(w.journal()); recoverErr != nil {
			err = fmt.Errorf("%s; the next command will roll the change back, because this one cannot: %w", err.Error(), recoverErr)
		}
		return withHint(err)
	}
	p.Change, w.store.state = c.ID, next
	if err := w.transaction().Archive(c.forTransaction()); err != nil {
		w.notes.add("the change was made, and the next command will add it to the history: %v", err)
		w.pruneDue, w.objectsDue = false, false
		return nil
	}
	w.pruneDue = w.pruneDue || c.ID%pruneEvery == 0
	w.pruneAfter(p, c.changesHooks())
	return nil
}

// pruneAfter prunes the history if that is due. Edits are saved before a command
// makes its own plan, which may need an old entry, so pruning waits for that plan.
func (w *writer) pruneAfter(p *Plan, mayChangeHooks bool) {
	if p.onlyRemembers() {
		return
	}
	var err error
	if w.pruneDue {
		err = w.history.prune(mayChangeHooks)
	}
	if err == nil && (w.pruneDue || w.objectsDue) {
		err = w.history.pruneObjects()
	}
	if err != nil {
		w.notes.add("cannot prune the history: %v", err)
	}
}

// saveRecords applies a plan that changes the state alone.
func (w *writer) saveRecords(p *Plan, next state) error {
	written, err := w.writeObjects(p)
	if err != nil {
		return err
	}
	if err := files.Flush(w.store.fs, written...); err != nil {
		return err
	}
	return w.store.save(next)
}

// prepareFolders makes the hooks folder if need be, and lists in c the folders
// that its steps need.
func (w *writer) prepareFolders(p *Plan, c *change) error {
	if p.hooksFolderGone {
		// The records go first. Beside an empty folder, they would make every
		// hook look deleted by the operator.
		if err := w.store.save(w.store.state.blank()); err != nil {
			return err
		}
	}
	if w.installed.FS == nil {
		fsys, err := files.Make(w.open, w.installed.Path)
		if err != nil {
			return err
		}
		w.installed.FS = fsys
	}
	missing, err := w.installed.MissingFolders(c.forTransaction().Steps)
	for _, folder := range missing {
		c.Folders = append(c.Folders, text(folder))
	}
	return err
}

func (w *writer) commit(ctx context.Context, p *Plan, c *change, next state) error {
	nextData, nextErr := next.encode()
	journalData, journalErr := stored.Encode(c)
	if err := cmp.Or(nextErr, journalErr); err != nil {
		return err
	}
	return w.transaction().Commit(ctx, c.forTransaction(), transaction.Content{
		Journal:   journalData,
		NextState: nextData,
		WriteSlot: func(st transaction.Step) ([]string, error) { return w.writeSlot(&c.Steps[st.Slot], p.modified) },
		WriteState: func() ([]string, error) {
			objects, err := w.writeObjects(p)
			if err != nil || !p.onlyRemembers() {
				return objects, err
			}
			saved, err := w.saveEdits(c)
			return append(objects, saved...), err
		},
		BeforeCommit: w.store.setDamageAside,
	})
}

// withHint says what to do about a change that failed.
func withHint(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return hint.With(err, "nothing is lost; free some space, and run the command again")
	case errors.Is(err, syscall.EROFS):
		return hint.With(err, "nothing is lost; make the filesystem writable, and run the command again")
	case errors.Is(err, fs.ErrPermission):
		return hint.With(err, "nothing is lost; run the command as root")
	}
	return hint.With(err, "nothing is lost; run the command again once the cause is gone")
}
