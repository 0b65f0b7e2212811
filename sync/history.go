package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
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

// Entry is one change in the history.
type Entry struct {
	ID       ID        `json:"id"`
	Time     time.Time `json:"time,omitzero"`
	Command  Command   `json:"command"`
	Revision string    `json:"revision,omitempty"`
	Undoes   ID        `json:"undoes,omitempty"`
	Hooks    []Past    `json:"hooks"`
	// Problem says why the entry cannot be read. Its files are still there.
	Problem string `json:"problem,omitempty"`
}

// Past is what a change did to one hook.
type Past struct {
	Item
	// Saved is the path of the file that was replaced or removed.
	Saved string `json:"saved,omitempty"`
	// Edit is set if that file holds the operator's content.
	Edit bool `json:"edit,omitempty"`
}

// History returns the change that id names, or for "" all of them, the oldest
// first. It writes nothing.
func History(ctx context.Context, o Options, id string) ([]Entry, error) {
	o.DryRun = true
	w, err := o.openWorkspace(ctx)
	defer w.close()
	if err != nil {
		return nil, err
	}
	ids, err := w.history.ids()
	if err != nil {
		return nil, fmt.Errorf("cannot read the history in %q: %w", o.State, err)
	}
	if id != "" {
		named, err := findID(id, ids)
		if err != nil {
			return nil, err
		}
		ids = []ID{named}
	}
	entries := make([]Entry, len(ids))
	for i, id := range ids {
		entries[i] = w.history.describe(id)
	}
	return entries, nil
}

func (h *history) describe(id ID) Entry {
	c, err := h.entry(id)
	if err != nil {
		return Entry{ID: id, Hooks: []Past{}, Problem: err.Error()}
	}
	e := Entry{ID: id, Time: c.Time, Command: c.Command, Revision: string(c.Revision), Undoes: c.Undoes}
	late := h.writtenLate(c)
	for _, st := range c.Steps {
		past := Past{Item: Item{Path: string(st.Path), Action: st.Action, Reason: string(st.Reason), From: string(st.From)}}
		if st.displaces() {
			saved := h.saved(c, &st)
			past.Saved, past.Edit = filepath.Join(saved.fs.Name(), saved.name), st.Edit
			if slices.ContainsFunc(late, func(l step) bool { return l.Slot == st.Slot }) {
				past.Edit, past.Reason = true, past.Reason+"; a program wrote to the old file afterwards"
			}
		}
		e.Hooks = append(e.Hooks, past)
	}
	return e
}
