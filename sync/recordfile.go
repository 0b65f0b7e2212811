package sync

import "github.com/hook-sync/hook-sync/hooks"

// Where edits are recorded, each record also describes the installed file. This
// file keeps that part true: after a look, and after a plan's own steps.

// nextRecord returns the record that describes the file as it is.
func (pl *planner) nextRecord(s *seenHook, why cause) record {
	next, last := s.last, s.last.SavedEdit.Edit
	next.Modified, next.SavedEdit = s.modified, newSavedEdit(s.file, s.recorded.copy(), s.shipped)
	if next.SavedEdit.Edit.Kind == File {
		next.SavedEdit.Linked = s.linked
	}
	next.forgetTimeIfAdded(s.shipped)
	// A refresh that snapd rolls back leaves another revision's copies behind.
	// They are edits only if the operator has put them there.
	otherRevision := s.shippedOnce && s.shipped.Kind == File && !s.file.hasContent(s.shipped.Sum) && !s.file.hasContent(s.recorded.Sum)
	seenBefore := s.last.Modified != 0 || last.Kind == File
	arrivesByOverwrite := s.touched() && seenBefore && why != byOperator
	arrivedByOverwrite := !s.touched() && last.Kind == Absent
	if otherRevision && (arrivesByOverwrite || arrivedByOverwrite) {
		next.SavedEdit = savedEdit{}
	}
	if s.rewritten() && s.file.hasContent(s.shipped.Sum) {
		next.Pinned = nil
	}
	// The shipped copy is recorded at once, as a sync would. If snapd rolls this
	// revision back before any sync has run, the copy must not look like an edit.
	if s.rewritten() && s.installed == s.shipped && s.last.live() {
		next = next.withCopy(s.shipped)
		next.LastShipped = hooks.Sum{}
	}
	// An overwritten edit is out of date once the operator has made it again, or another.
	if next.Overwritten != 0 && !s.rewritten() && (s.touched() || next.SavedEdit.Edit != last) {
		if edit, ok := pl.history.overwrittenEdit(s.path, s.last); !s.shippedOnce || ok && edit.Before == s.file {
			next.Overwritten, next.Restore = 0, false
		}
	}
	return next
}

// recordFile makes a hook's new record describe the file that the plan leaves.
func (pl *planner) recordFile(p *Plan, h *hookPlan) {
	if !pl.recordsEdits || h.installed.Kind == Unreadable {
		return
	}
	now := pl.store.state.records[h.source()]
	if h.from != "" && now.Modified == 0 && h.onDisk().Kind == File {
		// Under its former name the hook counted as added, so no mtime was kept.
		now.Modified = pl.probed[h.from].Modified
	}
	h.record.Modified, h.record.SavedEdit, h.record.Restore = now.Modified, now.SavedEdit, false
	switch {
	case h.after.Kind == Absent && (h.record.exists() || h.record.Pinned != nil):
		h.record.Modified, h.record.SavedEdit = noFile, savedEdit{}
	case h.after != h.onDisk() && h.after.Kind == File:
		h.record.Modified, h.record.SavedEdit = p.modified.UnixNano(), newSavedEdit(h.after, h.record.copy(), h.shipped)
	case h.after != h.onDisk():
		h.record.Modified, h.record.SavedEdit = 0, savedEdit{}
	case now.SavedEdit.Edit == h.record.copy():
		h.record.SavedEdit = savedEdit{}
	case now.SavedEdit.Edit.Kind == File:
		h.record.SavedEdit.Recorded = h.record.copy()
	}
	h.record.forgetTimeIfAdded(h.shipped)
}

// forgetTimeIfAdded drops the mtime of a hook that the package has no part in.
// If the package ships that name one day, the file counts as new.
func (r *record) forgetTimeIfAdded(shipped Copy) {
	if shipped.Kind == Absent && !r.exists() && r.Pinned == nil {
		r.Modified = 0
	}
}
