package sync

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"
)

const overwritten = "another program overwrote your edit"

// Watch guards edits against a package that overwrites its installed hooks
// itself. It saves each edit that it sees. Once a shipped copy has taken such an
// edit's place, the next call of any kind makes a history entry from which Undo
// restores it; if that call is Watch, its plan lists the hook. Watch changes no
// hook, and with no news writes nothing.
func Watch(ctx context.Context, o Options) (*Plan, error) {
	var saved *Plan
	p, err := o.change(ctx, func(pl *planner) (*Plan, error) {
		saved = pl.overwrites
		p := pl.newPlan(Syncing)
		for _, f := range pl.readCopies() {
			r := pl.store.state.records[f.path]
			if f.shipped.Kind == File && f.installed.Kind == File && !pl.everShipped(f) && r.SavedEdit.Edit != f.installed && !pl.beingOverwritten(f) {
				r.SavedEdit, r.Overwritten = savedEdit{f.installed, r.copy()}, 0
				p.records[f.path] = r
			}
		}
		return p, nil
	})
	if err == nil && saved != nil {
		p.Items, p.Change = saved.Items, saved.Change
	}
	return p, err
}

// everShipped also knows other revisions' copies, which a refresh that is
// rolled back leaves behind.
func (pl *planner) everShipped(f *copies) bool {
	return f.unedited() || slices.ContainsFunc(pl.earlierCopies(f, ""), func(c Copy) bool { return f.installed.hasContent(c.Sum) })
}

// beingOverwritten reports whether cp has got only part of the way through a
// file. Saving that as the latest edit would drop the real one.
func (pl *planner) beingOverwritten(f *copies) bool {
	const longestCopy = 10 * time.Second
	if pl.store.state.records[f.path].SavedEdit.Edit.Kind == Absent {
		return false
	}
	info, err := pl.installed.FS.Stat(pl.installed.Locate(f.path))
	c := pl.compare(f)
	return err != nil || time.Since(info.ModTime()) < longestCopy && bytes.HasPrefix(c.Shipped.Data, c.Installed.Data)
}

// saveOverwrites makes the history entry for saved edits that are no longer installed.
func (w *workspace) saveOverwrites(ctx context.Context) error {
	p := w.planner.planOverwrites()
	if p == nil {
		return nil
	}
	w.planner.overwrites = p
	*w.notes = append(*w.notes, p.Notes...)
	return w.applier.apply(ctx, p)
}

// planOverwrites returns nil if there is no saved edit to look at.
func (pl *planner) planOverwrites() *Plan {
	watched := false
	for _, r := range pl.store.state.records {
		watched = watched || r.SavedEdit != savedEdit{}
	}
	if !watched || pl.history.unarchived != nil {
		return nil
	}
	id, err := pl.history.nextID()
	if err != nil {
		return nil // A user who may not read the history cannot undo anything either.
	}
	p := pl.newPlan(Overwriting)
	for _, f := range pl.readCopies() {
		r := pl.store.state.records[f.path]
		edit := r.SavedEdit.Edit
		if edit.Kind == Absent || !pl.everShipped(f) {
			continue
		}
		switch kept, err := inspect(pl.store.fs, objectFile(edit.Sum)); {
		case err != nil:
			continue
		case edit.Sum == f.installed.Sum: // the package has taken the edit in
		case !kept.hasContent(edit.Sum):
			p.Notes = append(p.Notes, fmt.Sprintf("%s: %s, and its saved copy is gone", f.path, overwritten))
		default:
			r.Overwritten = id
			p.Items = append(p.Items, Item{Path: f.path, Action: None, Reason: overwritten, Warning: true, Overwritten: id})
			p.steps = append(p.steps, step{
				Path: text(f.path), Action: Update, Reason: overwritten, Before: edit, After: f.installed, Edit: true,
				Recorded: record{Aliases: r.Aliases}.withCopy(r.SavedEdit.Recorded),
			})
		}
		r.SavedEdit = savedEdit{}
		p.records[f.path] = r
	}
	return p
}
