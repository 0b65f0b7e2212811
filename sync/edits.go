package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// The reasons of an edit that is no longer installed.
const (
	overwritten     = "another program overwrote your edit"
	overwrittenLink = overwritten + ", through your link"
)

// editFindings is what one call has found out while it recorded edits.
type editFindings struct {
	// unfinished has the hooks that another program is still working on. Nothing
	// is recorded of them, and no plan changes them.
	unfinished map[string]bool
	// reported are the edits that were overwritten and will not be restored, and
	// entry is the history entry that has them.
	reported []Item
	entry    ID
}

// planRecords returns two plans that change no hook. The first saves the edits
// that were overwritten, and the second those that the operator has replaced.
// Between them they bring every record up to date.
func (pl *planner) planRecords(l look) (overwrites, edits *Plan) {
	overwrites, edits = pl.newPlan(Overwriting), pl.newPlan(Editing)
	overwrites.hooksFolderGone, edits.hooksFolderGone = false, false
	id, err := pl.history.nextID()
	if err != nil {
		// A user who may not read the history can only make dry runs.
		if slices.ContainsFunc(l.hooks, (*seenHook).rewritten) {
			edits.Notes = append(edits.Notes, fmt.Sprintf("edits may have been overwritten, and are not shown, because the history cannot be read: %v", err))
		}
		return overwrites, edits
	}
	wholeCause := l.cause()
	tooEarly := l.looksPartial() && (l.copyMayBeUnderWay() || l.otherWriter() != "")
	renamed := findRenames(pl.readCopies(), pl.tree.Hooks)
	for _, s := range l.hooks {
		why, reinstalled := wholeCause, s.wasDeleted() && slices.Contains(pl.reinstalled, s.path)
		if reinstalled && why != byOverwrite {
			why = pl.causeOfReinstall(l, s)
		}
		if s.beingWritten || s.rewritten() && tooEarly && why != byOverwrite {
			pl.edits.unfinished[s.path] = true
			continue
		} else if s.installed.Kind == Unreadable {
			continue
		}
		p, next := overwrites, pl.nextRecord(s, why)
		lost := s.lastSeen()
		restore := why == byOverwrite && pl.restoresEdits && !s.linked && !s.last.SavedEdit.Linked
		switch {
		case s.rewritten() && why != byOperator && s.losesSomething(lost, restore, renamed[s.path]):
			next.Overwritten, next.Restore = pl.saveOverwritten(p, id, lost, restore), restore
			if next.Overwritten != 0 && !restore {
				item := Item{Path: s.path, Action: None, Reason: string(lost.Reason), Warning: true, Overwritten: id}
				if s.linked {
					lost.Slot = len(p.steps) - 1
					item.Saved = filepath.Join(pl.store.path, lost.savedIn(entryFolder(id)))
				}
				p.Items = append(p.Items, item)
			}
		case lost.Edit && !s.file.hasContent(lost.Before.Sum) && (s.shipped.Kind == File || s.last.exists()):
			p, lost.Reason = edits, "your earlier edit, which you replaced"
			if pl.history.findEdit(lost, false) == 0 && pl.hasContentOf(p, lost) {
				p.steps = append(p.steps, lost)
			}
		}
		if !next.equal(s.last) {
			p.records[s.path] = next
		}
	}
	return overwrites, edits
}

// lastSeen describes, as a step, how the file of the last look became today's.
func (s *seenHook) lastSeen() step {
	saved := s.last.SavedEdit
	st := step{Path: text(s.path), Reason: overwritten, Before: s.last.copy(), After: s.installed, Recorded: s.last.withoutFile()}
	switch {
	case saved.Edit.Kind == File:
		st.Before, st.Edit = saved.Edit, saved.Edit.Sum != saved.Recorded.Sum
		st.Recorded.Sum, st.Recorded.Executable = saved.Recorded.Sum, saved.Recorded.Executable
	case s.last.Modified == noFile:
		st.Before = Copy{}
	}
	if s.linked {
		st.Reason = overwrittenLink
	}
	st.Action = actionFor(st.Before, st.After)
	return st
}

// losesSomething reports whether a sync would end differently because the hook
// was rewritten. renamedFrom is the hook's former self, if the sync renames it.
func (s *seenHook) losesSomething(lost step, restore bool, renamedFrom *copies) bool {
	if restore && renamedFrom != nil && lost.Before.Kind == Absent {
		// The shipped copy is in the way of what would follow the hook to its new name.
		return renamedFrom.installed != renamedFrom.recorded.copy()
	}
	if s.last.SavedEdit.Edit.Kind == Absent && (s.last.Modified == 0 || s.linked) {
		return false // Nothing is known of what was there.
	}
	without, with := decide(s.shipped, lost.Recorded, lost.Before).after, decide(s.shipped, s.last, s.file).after
	// Another revision's copy in place of an unedited hook is worth reversing, but
	// is no lost edit to report.
	return without != with && (restore || without != s.shipped)
}

// saveOverwritten returns the history entry that has an overwritten edit, which
// is the new entry id if the step had to be added to p. An edit that is only
// reported gets a new entry each time, so that a plain undo finds it.
func (pl *planner) saveOverwritten(p *Plan, id ID, lost step, restore bool) ID {
	if restore {
		if earlier := pl.history.findEdit(lost, true); earlier != 0 {
			return earlier
		}
	}
	if !pl.hasContentOf(p, lost) {
		return 0
	}
	p.steps = append(p.steps, lost)
	return id
}

// hasContentOf reports whether the objects folder still has what a step lost, and
// adds a note to p if it does not.
func (pl *planner) hasContentOf(p *Plan, lost step) bool {
	if lost.Before.Kind == Absent {
		return true
	}
	kept, err := inspect(pl.store.fs, objectFile(lost.Before.Sum))
	if errors.Is(err, fs.ErrPermission) {
		return true // This is the dry run of a user who is not root.
	}
	if !kept.hasContent(lost.Before.Sum) {
		p.Notes = append(p.Notes, fmt.Sprintf("%s: %s, and its saved copy is gone", lost.Path, lost.Reason))
	}
	return kept.hasContent(lost.Before.Sum)
}
