package sync

import (
	"errors"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

const (
	// keptChanges is how many of the latest entries stay, whatever they contain.
	keptChanges = 20
	// pruneEvery spreads the cost of reading them all over several changes.
	pruneEvery = 10
)

// prune drops older entries, and the objects that only they needed. An entry
// stays if it cannot be read, if it has the only copy of an operator's content,
// if a record refers to it, or if a program has one of its files open for writing.
// Unless mayChangeHooks is set, so does one that has files in the hooks folder.
func (h *history) prune(mayChangeHooks bool) error {
	const trash = historyFolder + "/pruned"
	ids, err := h.ids()
	if err != nil || len(ids) <= keptChanges || ids[len(ids)-1]%pruneEvery != 0 {
		return err
	}
	needed, copied := map[hooks.Sum]bool{}, map[hooks.Sum]bool{}
	reported := map[ID]bool{}
	for _, r := range h.store.state.records {
		reported[r.Overwritten] = true
	}
	pruned := false
	for i, id := range slices.Backward(ids) {
		c, err := h.entry(id)
		if err != nil {
			continue
		}
		inHooksFolder, _ := h.installed.Has(c.originals())
		if i < len(ids)-keptChanges && !reported[id] && (mayChangeHooks || !inHooksFolder) && !h.isOpen(c) && !h.hasOnlyCopy(c, copied) {
			if err := h.removeOriginals(c); err != nil {
				return err
			}
			// The entry is renamed first, so that a kill does not leave half of it.
			if err := h.store.fs.RemoveAll(trash); err != nil {
				return err
			}
			if err := h.store.fs.Rename(entryFolder(id), trash); err != nil {
				return err
			}
			pruned = true
			continue
		}
		for _, st := range c.Steps {
			needed[st.Recorded.Sum] = true
			if st.Edit && st.displaces() {
				saved := h.saved(c, &st)
				kept, _ := inspect(saved.fs, saved.name)
				copied[kept.Sum] = kept.Kind == File || kept.Kind == Link
			}
		}
	}
	if !pruned {
		return nil
	}
	if err := h.store.fs.RemoveAll(trash); err != nil {
		return err
	}
	return h.pruneObjects(needed)
}

// isOpen reports whether a program is known to be writing to one of an entry's files.
func (h *history) isOpen(c *change) bool {
	return slices.ContainsFunc(c.Steps, func(st step) bool {
		saved := h.saved(c, &st)
		return st.displaces() && errors.Is(files.CheckClosed(saved.fs, saved.name), files.ErrOpenForWriting)
	})
}

func (h *history) removeOriginals(c *change) error {
	if kept, err := h.installed.Has(c.originals()); !kept {
		return err
	}
	return h.installed.FS.RemoveAll(c.originals())
}

func (h *history) hasOnlyCopy(c *change, copied map[hooks.Sum]bool) bool {
	return slices.ContainsFunc(c.Steps, func(st step) bool { return st.Edit && st.displaces() && !copied[st.Before.Sum] }) ||
		len(h.writtenLate(c)) > 0
}

func (h *history) pruneObjects(needed map[hooks.Sum]bool) error {
	for _, r := range h.store.state.records {
		for _, sum := range r.objects() {
			needed[sum] = true
		}
	}
	names, err := files.Names(h.store.fs, objectsFolder)
	if err != nil {
		return err
	}
	for _, name := range names {
		var sum hooks.Sum
		if sum.UnmarshalText([]byte(name)) == nil && !needed[sum] {
			if err := h.store.fs.RemoveAll(objectFile(sum)); err != nil {
				return err
			}
		}
	}
	return nil
}
