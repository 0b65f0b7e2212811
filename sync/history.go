package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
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
	s, err := o.begin(ctx)
	defer s.end()
	if err != nil {
		return nil, err
	}
	ids, err := s.ids()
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
		entries[i] = s.describe(id)
	}
	return entries, nil
}

func (s *session) describe(id ID) Entry {
	c, err := s.entry(id)
	if err != nil {
		return Entry{ID: id, Hooks: []Past{}, Problem: err.Error()}
	}
	e := Entry{ID: id, Time: c.Time, Command: c.Command, Revision: string(c.Revision), Undoes: c.Undoes}
	late := s.savedLate(c)
	for _, st := range c.Steps {
		past := Past{Item: Item{Path: string(st.Path), Action: st.Action, Reason: string(st.Reason), From: string(st.From)}}
		if st.displaces() {
			fsys, name := s.saved(c, &st)
			past.Saved, past.Edit = filepath.Join(fsys.Name(), name), st.Edit
			if slices.ContainsFunc(late, func(l step) bool { return l.Slot == st.Slot }) {
				past.Edit, past.Reason = true, past.Reason+"; an edit reached the old file afterwards"
			}
		}
		e.Hooks = append(e.Hooks, past)
	}
	return e
}

// findID returns the entry among ids that id names, or the last one for "". The
// error for an unknown one names the nearest.
func findID(id string, ids []ID) (ID, error) {
	if len(ids) == 0 {
		return 0, errors.New("the history is empty")
	}
	if id == "" {
		return slices.Max(ids), nil
	}
	n, err := strconv.Atoi(id)
	if err != nil {
		n = int(slices.Max(ids))
	} else if slices.Contains(ids, ID(n)) {
		return ID(n), nil
	}
	distance := func(id ID) int { return max(int(id)-n, n-int(id)) }
	var nearest []string
	for _, near := range slices.SortedStableFunc(slices.Values(ids), func(a, b ID) int { return cmp.Compare(distance(a), distance(b)) })[:min(3, len(ids))] {
		nearest = append(nearest, strconv.Itoa(int(near)))
	}
	return 0, hint.With(fmt.Errorf("no history entry has the ID %q; the nearest: %s", id, strings.Join(nearest, ", ")),
		`"hook-sync history" lists them`)
}

func (s *session) findEntry(name string) (*change, error) {
	ids, err := s.ids()
	if err != nil {
		return nil, fmt.Errorf("cannot read the history in %q: %w", s.State, err)
	}
	id, err := findID(name, ids)
	if err != nil {
		return nil, err
	}
	c, err := s.entry(id)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot undo change %d: %w", id, err), "its files are still in %s/%s", s.State, entryFolder(id))
	}
	return c, nil
}

// ids lists the history, the oldest first.
func (s *session) ids() ([]ID, error) {
	if s.store == nil {
		return nil, nil
	}
	names, err := files.Names(s.store, historyFolder)
	var ids []ID
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && n > 0 && strconv.Itoa(n) == name {
			ids = append(ids, ID(n))
		}
	}
	if s.unfiled != nil {
		ids = append(ids, s.unfiled.ID)
	}
	slices.Sort(ids)
	return ids, files.Cause(err)
}

func (s *session) nextID() (ID, error) {
	ids, err := s.ids()
	return slices.Max(append(ids, 0)) + 1, err
}

func (s *session) entry(id ID) (*change, error) {
	if s.unfiled != nil && s.unfiled.ID == id {
		return s.unfiled, nil
	}
	c := new(change)
	if err := stored.Read(s.store, path.Join(entryFolder(id), changeFile), c); err != nil {
		return nil, err
	}
	if c.ID != id {
		return nil, fmt.Errorf("%w: it has the id %d", stored.ErrDamaged, c.ID)
	}
	return c, nil
}

// saved locates what a step displaced.
func (s *session) saved(c *change, st *step) (files.FS, string) {
	if c != s.unfiled {
		return s.store, st.savedIn(entryFolder(c.ID))
	}
	if c.Command == Overwriting {
		return s.store, objectFile(st.Before.Sum)
	}
	if moved, _ := files.Exists(s.store, st.savedIn(journalFolder)); moved || s.view.fs == nil {
		return s.store, st.savedIn(journalFolder)
	}
	return s.view.fs, st.slot()
}

// savedLate returns the steps whose file was written after it left the hooks
// folder, by a program that had it open. One that cannot be read may have been.
func (s *session) savedLate(c *change) (late []step) {
	var (
		fsys  files.FS
		steps []*step
		names []string
	)
	for i := range c.Steps {
		if st := &c.Steps[i]; st.displaces() && st.Before.Kind == File {
			var name string
			fsys, name = s.saved(c, st)
			steps, names = append(steps, st), append(names, name)
		}
	}
	for i, probed := range files.Probe(fsys, names, hooks.MaxSize) {
		if now, _ := copyOf(probed); now.Kind != Absent && !now.holds(steps[i].Before.Sum) {
			late = append(late, *steps[i])
		}
	}
	return late
}

// lateEdits tells of edits that reached the last change's files too late.
func (s *session) lateEdits() (notes []string) {
	ids, err := s.ids()
	if err != nil || len(ids) == 0 {
		return nil
	}
	last := ids[len(ids)-1]
	// A first install displaces nothing, and its entry is as long as the tree.
	if names, _ := files.Names(s.store, path.Join(entryFolder(last), savedFolder)); len(names) == 0 {
		return nil
	}
	c, err := s.entry(last)
	if errors.Is(err, stored.ErrDamaged) {
		return []string{fmt.Sprintf("history entry %d cannot be undone: %v", last, err)}
	} else if err != nil {
		return nil
	}
	for _, st := range s.savedLate(c) {
		notes = append(notes, fmt.Sprintf("an edit reached %s after it was replaced; undo %d brings it back", st.Path, last))
	}
	return notes
}
