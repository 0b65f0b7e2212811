package sync

import (
	"bytes"
	"context"
	"time"
)

// Watch guards edits against a package that overwrites its installed hooks
// itself. It saves each edit that it sees. When the shipped copy has taken an
// edit's place, it makes a history entry from which Undo restores the edit, and
// lists the hook in its plan. It changes no hook, and with no news writes nothing.
func Watch(ctx context.Context, o Options) (*Plan, error) {
	o.Merge = false
	return o.change(ctx, func(s *session) (*Plan, error) {
		p := s.newPlan(Overwriting)
		id, err := s.nextID()
		if s.view.fs == nil {
			return p, err
		}
		for _, f := range s.survey() {
			r := s.state.records[f.path]
			saved := r.Seen
			switch {
			case f.shipped.Kind != File || f.installed.Kind != File:
			case f.installed.Sum != f.shipped.Sum && f.installed.Sum != f.recorded.Sum:
				if saved.Edit != f.installed && !s.beingOverwritten(f) {
					r.Seen, r.Overwritten = seen{f.installed, r.copy()}, 0
					p.records[f.path] = r
				}
			case saved.Edit.Kind == Absent:
			case saved.Edit.Sum == f.installed.Sum: // the package has taken the edit in
				r.Seen = seen{}
				p.records[f.path] = r
			default:
				const reason = "another program overwrote your edit"
				r.Seen, r.Overwritten = seen{}, id
				p.records[f.path] = r
				if kept, _ := inspect(s.store, objectFile(saved.Edit.Sum)); !kept.holds(saved.Edit.Sum) {
					r.Overwritten = 0
					p.records[f.path], p.Notes = r, append(p.Notes, f.path+": "+reason+", and its saved copy is gone")
					continue
				}
				p.Items = append(p.Items, Item{Path: f.path, Action: None, Reason: reason, Warning: true, Overwritten: id})
				p.steps = append(p.steps, step{
					Path: text(f.path), Action: Update, Reason: reason, Before: saved.Edit, After: f.installed, Edit: true,
					Recorded: record{Aliases: r.Aliases}.settledAt(saved.Recorded),
				})
			}
		}
		return p, err
	})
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
