package sync

import (
	"io/fs"
	"path"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

const (
	// keptChanges is how many of the latest entries stay, whatever they contain.
	keptChanges = 20
	// pruneEvery spreads the cost of reading them all over several changes.
	pruneEvery = 10
)

// contents is what pruning has to know of an entry.
type contents struct {
	id ID
	// stays is set if the entry must be kept, whatever the other entries contain.
	stays bool
	// originals is its folder in the hooks folder, if it has one.
	originals string
	// edits are the operator's files that it replaced. saved is what those files contain now.
	edits, saved []hooks.Sum
}

// prune drops older entries. An entry
// stays if it cannot be read, if it has the only copy of an operator's content,
// if a record refers to it, or if a program may have one of its files open for writing.
// Unless mayChangeHooks is set, so does one that has files in the hooks folder.
func (h *history) prune(mayChangeHooks bool) error {
	ids, err := h.ids()
	if err != nil || len(ids) <= keptChanges {
		return err
	}
	reported := map[ID]bool{}
	for _, r := range h.store.state.records {
		reported[r.Overwritten] = true
	}
	entries := make([]contents, len(ids))
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, id := range ids {
		group.Go(func() error {
			entries[i] = h.contentsOf(id, i >= len(ids)-keptChanges || reported[id])
			entries[i].stays = entries[i].stays || entries[i].originals != "" && !mayChangeHooks
			return nil
		})
	}
	_ = group.Wait()
	for _, entry := range chooseToPrune(entries) {
		if err := h.drop(entry); err != nil {
			return err
		}
	}
	return nil
}

// chooseToPrune returns the entries that may go. Of several entries with the same
// edit, the latest stays.
func chooseToPrune(oldestFirst []contents) (dropped []contents) {
	saved := map[hooks.Sum]bool{}
	for _, entry := range slices.Backward(oldestFirst) {
		if !entry.stays && !slices.ContainsFunc(entry.edits, func(sum hooks.Sum) bool { return !saved[sum] }) {
			dropped = append(dropped, entry)
			continue
		}
		for _, sum := range entry.saved {
			saved[sum] = true
		}
	}
	return dropped
}

// contentsOf reads an entry. If it stays anyway, fewer of its files have to be looked at.
func (h *history) contentsOf(id ID, stays bool) contents {
	c, err := h.entry(id)
	if err != nil {
		return contents{id: id, stays: true}
	}
	// The checksums come second. Once a file is known to be closed, its content is final.
	entry := contents{id: id, stays: stays || h.mayHoldMore(c) || len(h.writtenLate(c)) > 0}
	if inHooksFolder, _ := h.installed.Has(c.originals()); inHooksFolder {
		entry.originals = c.originals()
	}
	for _, st := range c.Steps {
		if st.Edit && st.displaces() {
			entry.edits = append(entry.edits, st.Before.Sum)
			at := h.saved(c, &st)
			if kept, _ := transaction.Inspect(at.fs, at.name); kept.Kind == File || kept.Kind == Link {
				entry.saved = append(entry.saved, kept.Sum)
			}
		}
	}
	return entry
}

// mayHoldMore reports whether an entry may come to hold an edit that its steps do
// not show. A program may still write to one of its files, which on some filesystems
// can never be ruled out, or a slot has a second file.
func (h *history) mayHoldMore(c *change) bool {
	folders := []location{{h.store.fs, path.Join(entryFolder(c.ID), transaction.SavedFolder)}, {h.installed.FS, c.originals()}}
	return slices.ContainsFunc(folders, func(at location) bool {
		return at.fs != nil && files.Walk(at.fs, at.name, func(name string) error {
			if path.Ext(name) == transaction.AsideSuffix {
				return fs.ErrExist
			}
			return at.fs.CheckClosed(name)
		}) != nil
	})
}

func (h *history) drop(entry contents) error {
	const trash = historyFolder + "/pruned"
	if entry.originals != "" {
		if err := h.installed.FS.RemoveAll(entry.originals); err != nil {
			return err
		}
	}
	// The entry is renamed first, so that a kill does not leave half of it.
	if err := h.store.fs.RemoveAll(trash); err != nil {
		return err
	}
	if err := h.store.fs.Rename(entryFolder(entry.id), trash); err != nil {
		return err
	}
	return h.store.fs.RemoveAll(trash)
}

// pruneObjects removes the objects that neither a record nor an undo needs.
func (h *history) pruneObjects() error {
	ids, err := h.ids()
	if err != nil {
		return err
	}
	needed := map[hooks.Sum]bool{}
	for _, id := range ids {
		if c, err := h.entry(id); err == nil {
			for _, st := range c.Steps {
				needed[st.Recorded.Sum] = true
			}
		}
	}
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
