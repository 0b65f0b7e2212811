package sync

import (
	"errors"
	"fmt"
	"path"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// saved locates the file that a step replaced or removed.
func (h *history) saved(c *change, st *step) (files.FS, string) {
	if c != h.unarchived {
		return h.store.fs, st.savedIn(entryFolder(c.ID))
	}
	if c.Command == Overwriting {
		return h.store.fs, objectFile(st.Before.Sum)
	}
	if moved, _ := files.Exists(h.store.fs, st.savedIn(transaction.JournalFolder)); moved || h.installed.FS == nil {
		return h.store.fs, st.savedIn(transaction.JournalFolder)
	}
	return h.installed.FS, transaction.SlotName(st.Slot)
}

// writtenLate returns the steps whose file was written after it left the hooks
// folder, by a program that had it open. A file that cannot be read is
// included, because it may have been written.
func (h *history) writtenLate(c *change) (late []step) {
	var (
		fsys  files.FS
		steps []*step
		names []string
	)
	for i := range c.Steps {
		if st := &c.Steps[i]; st.displaces() && st.Before.Kind == File {
			var name string
			fsys, name = h.saved(c, st)
			steps, names = append(steps, st), append(names, name)
		}
	}
	for i, probed := range files.Probe(fsys, names, hooks.MaxSize) {
		if now, _ := copyOf(probed); now.Kind != Absent && !now.hasContent(steps[i].Before.Sum) {
			late = append(late, *steps[i])
		}
	}
	return late
}

// lateEdits tells of edits that reached the last change's files too late.
func (h *history) lateEdits() (notes []string) {
	ids, err := h.ids()
	if err != nil || len(ids) == 0 {
		return nil
	}
	last := ids[len(ids)-1]
	// A first install displaces nothing, and its entry is as long as the tree.
	if names, _ := files.Names(h.store.fs, path.Join(entryFolder(last), transaction.SavedFolder)); len(names) == 0 {
		return nil
	}
	c, err := h.entry(last)
	if errors.Is(err, stored.ErrDamaged) {
		return []string{fmt.Sprintf("history entry %d cannot be undone: %v", last, err)}
	} else if err != nil {
		return nil
	}
	for _, st := range h.writtenLate(c) {
		notes = append(notes, fmt.Sprintf("an edit reached %s after it was replaced; undo %d brings it back", st.Path, last))
	}
	return notes
}
