package sync

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// location is a name in the hooks folder or in the state folder.
type location struct {
	fs   files.FS
	name string
}

// saved locates the file that a step replaced or removed.
func (h *history) saved(c *change, st *step) location {
	original := path.Join(c.originals(), strconv.Itoa(st.Slot))
	if kept, _ := h.installed.Has(original); kept {
		return location{h.installed.FS, original}
	}
	if c != h.unarchived[c.ID] {
		return location{h.store.fs, st.savedIn(entryFolder(c.ID))}
	}
	if c.Command.savesEdits() {
		return location{h.store.fs, objectFile(st.Before.Sum)}
	}
	if c.Made && st.saved.fs != nil {
		return st.saved
	}
	if staged, _ := h.installed.Has(transaction.SlotName(st.Slot)); staged {
		return location{h.installed.FS, h.installed.Locate(transaction.SlotName(st.Slot))}
	}
	return location{h.store.fs, st.savedIn(transaction.JournalFolder)}
}

// writtenLate returns the steps whose file was written after it left the hooks
// folder, by a program that had it open. A file that cannot be read is
// included, because it may have been written.
func (h *history) writtenLate(c *change) (late []step) {
	steps, names := map[files.FS][]*step{}, map[files.FS][]string{}
	for i := range c.Steps {
		if st := &c.Steps[i]; st.displaces() && st.Before.Kind == File {
			saved := h.saved(c, st)
			steps[saved.fs], names[saved.fs] = append(steps[saved.fs], st), append(names[saved.fs], saved.name)
		}
	}
	for _, fsys := range []files.FS{h.store.fs, h.installed.FS} {
		for i, probed := range files.Probe(fsys, names[fsys], hookfile.MaxSize) {
			if now, _ := transaction.CopyOf(probed); now.Kind != Absent && !now.HasContent(steps[fsys][i].Before.Sum) {
				late = append(late, *steps[fsys][i])
			}
		}
	}
	return late
}

// lateEdits tells of edits that reached the last change's files too late, or
// those of the attempts that were rolled back just before it.
func (h *history) lateEdits() (notes []string) {
	ids, _ := h.ids()
	for i, id := range slices.Backward(ids) {
		last := i == len(ids)-1
		// A first install replaces nothing, and its entry is as long as the tree.
		if names, _ := files.Names(h.store.fs, path.Join(entryFolder(id), transaction.SavedFolder)); len(names) == 0 {
			if last {
				continue
			}
			break
		}
		c, err := h.entry(id)
		if last && errors.Is(err, stored.ErrDamaged) {
			return []string{fmt.Sprintf("history entry %d cannot be undone: %v", id, err)}
		}
		if err != nil || !last && c.Command != Rescuing {
			break
		}
		for _, st := range h.writtenLate(c) {
			notes = append(notes, fmt.Sprintf("a program wrote to %s after it was replaced; undo %d brings it back", st.Path, id))
		}
	}
	return notes
}
