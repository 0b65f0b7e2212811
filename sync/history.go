package sync

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// history reads, numbers and prunes the entries in the state folder.
type history struct {
	store     *store
	installed *transaction.Dir
	// unarchived are the changes that a real run would have moved into the history
	// by now. Only a dry run has any.
	unarchived map[ID]*change
}

// newChange numbers a plan and its steps.
func (h *history) newChange(p *Plan) (*change, error) {
	id, err := h.nextID()
	c := &change{ID: id, Time: time.Now().UTC().Truncate(time.Second), Command: p.command, Revision: text(p.Revision), Undoes: p.undoes, Made: p.made, Steps: p.steps}
	for i := range c.Steps {
		c.Steps[i].Slot = i
	}
	return c, err
}

// findID returns the entry among ids that id names, or the last one for "".
func findID(id string, oldestFirst []ID) (ID, error) {
	if len(oldestFirst) == 0 {
		return 0, hint.Mark(ErrUnknownEntry, errors.New("the history is empty"))
	}
	last := oldestFirst[len(oldestFirst)-1]
	if id == "" {
		return last, nil
	}
	if n, err := strconv.Atoi(id); err == nil && slices.Contains(oldestFirst, ID(n)) {
		return ID(n), nil
	}
	return 0, hint.With(hint.Mark(ErrUnknownEntry, fmt.Errorf("no history entry has the ID %q; the latest is %d", id, last)),
		`"hook-sync history" lists them`)
}

// findEntry returns the entry to undo. For "" that is the last one, apart from those
// that only save an edit which the operator has replaced.
func (h *history) findEntry(name string) (*change, error) {
	ids, err := h.ids()
	if err != nil {
		return nil, fmt.Errorf("cannot read the history in %q: %w", h.store.path, err)
	}
	for name == "" && len(ids) > 1 {
		if last, err := h.entry(ids[len(ids)-1]); err != nil || last.Command != Editing {
			break
		}
		ids = ids[:len(ids)-1]
	}
	id, err := findID(name, ids)
	if err != nil {
		return nil, err
	}
	c, err := h.entry(id)
	if err != nil {
		return nil, hint.With(hint.Mark(ErrCannotUndo, fmt.Errorf("cannot undo change %d: %w", id, err)), "its files are still in %s/%s", h.store.path, entryFolder(id))
	}
	return c, nil
}

// ids lists the history, the oldest first.
func (h *history) ids() ([]ID, error) {
	if h.store.fs == nil {
		return nil, nil
	}
	names, err := files.Names(h.store.fs, historyFolder)
	var ids []ID
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && n > 0 && strconv.Itoa(n) == name {
			ids = append(ids, ID(n))
		}
	}
	ids = slices.AppendSeq(ids, maps.Keys(h.unarchived))
	slices.Sort(ids)
	return ids, files.Cause(err)
}

func (h *history) nextID() (ID, error) {
	ids, err := h.ids()
	return slices.Max(append(ids, 0)) + 1, err
}

func (h *history) entry(id ID) (*change, error) {
	if c := h.unarchived[id]; c != nil {
		return c, nil
	}
	c := new(change)
	if err := stored.Read(h.store.fs, path.Join(entryFolder(id), transaction.ChangeFile), c); err != nil {
		return nil, err
	}
	if c.ID != id {
		return nil, fmt.Errorf("%w: it has the id %d", stored.ErrDamaged, c.ID)
	}
	return c, nil
}
