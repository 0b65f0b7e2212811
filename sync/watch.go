package sync

import (
	"bytes"
	"context"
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
	var filed *Plan
	p, err := o.change(ctx, func(s *session) (*Plan, error) {
		filed = s.overwrites
		p := s.newPlan(Syncing)
		for _, f := range s.survey() {
			r := s.state.records[f.path]
			if f.shipped.Kind == File && f.installed.Kind == File && !s.everShipped(f) && r.Seen.Edit != f.installed && !s.beingOverwritten(f) {
				r.Seen, r.Overwritten = seen{f.installed, r.copy()}, 0
				p.records[f.path] = r
			}
		}
		return p, nil
	})
	if err == nil && filed != nil {
		p.Items, p.Change = filed.Items, filed.Change
	}
	return p, err
}

// everShipped also knows other revisions' copies, which a refresh that is
// rolled back leaves behind.
func (s *session) everShipped(f *facts) bool {
	return f.unedited() || slices.ContainsFunc(s.earlier(f, ""), func(c Copy) bool { return f.installed.holds(c.Sum) })
}

// beingOverwritten reports whether cp has got only part of the way through a
// file. Saving that as the latest edit would drop the real one.
func (s *session) beingOverwritten(f *facts) bool {
	const longestCopy = 10 * time.Second
	if s.state.records[f.path].Seen.Edit.Kind == Absent {
		return false
	}
	info, err := s.view.fs.Stat(s.view.locate(f.path))
	c := s.compare(f)
	return err != nil || time.Since(info.ModTime()) < longestCopy && bytes.HasPrefix(c.Shipped.Data, c.Installed.Data)
}

// fileOverwrites makes the history entry for saved edits that are no longer
// installed. A dry run only imagines it.
func (s *session) fileOverwrites(ctx context.Context) error {
	watched := false
	for _, r := range s.state.records {
		watched = watched || r.Seen != seen{}
	}
	if !watched || s.unfiled != nil {
		return nil
	}
	id, err := s.nextID()
	if err != nil {
		return nil //nolint:nilerr // Who may not read the history cannot undo, either.
	}
	p := s.newPlan(Overwriting)
	for _, f := range s.survey() {
		r := s.state.records[f.path]
		edit := r.Seen.Edit
		if edit.Kind == Absent || !s.everShipped(f) {
			continue
		}
		switch kept, err := inspect(s.store, objectFile(edit.Sum)); {
		case err != nil:
			continue
		case edit.Sum == f.installed.Sum: // the package has taken the edit in
		case !kept.holds(edit.Sum):
			s.note("%s: %s, and its saved copy is gone", f.path, overwritten)
		default:
			r.Overwritten = id
			p.Items = append(p.Items, Item{Path: f.path, Action: None, Reason: overwritten, Warning: true, Overwritten: id})
			p.steps = append(p.steps, step{
				Path: text(f.path), Action: Update, Reason: overwritten, Before: edit, After: f.installed, Edit: true,
				Recorded: record{Aliases: r.Aliases}.settledAt(r.Seen.Recorded),
			})
		}
		r.Seen = seen{}
		p.records[f.path] = r
	}
	s.overwrites = p
	if !s.DryRun {
		return s.apply(ctx, p)
	}
	if s.state = s.state.with(p.records); len(p.steps) > 0 {
		s.unfiled = &change{ID: id, Command: Overwriting, Steps: p.steps}
	}
	return nil
}
