package sync

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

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
