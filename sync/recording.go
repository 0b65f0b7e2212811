package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// Where edits are recorded, each record also describes the installed file, and the
// objects folder has that file's content. This file keeps that true, after a scan
// and after a plan's own steps, and saves to the history what was replaced.

// The reasons of an edit that is no longer installed.
const (
	overwritten     = "another program overwrote your edit"
	overwrittenLink = overwritten + ", through your link"
	restored        = "restored after another program overwrote it"
)

// planRecords returns two plans that change no hook. The first saves the edits
// that were overwritten, and lists those that will not be restored. The second saves
// any other text that was replaced. Between them they bring every record up to date.
func (pl *planner) planRecords(sc *scan) (overwrites, edits *Plan) {
	overwrites, edits = pl.newPlan(Overwriting), pl.newPlan(Editing)
	overwrites.hooksFolderGone, edits.hooksFolderGone = false, false
	id, err := pl.history.nextID()
	if err != nil {
		// A user who may not read the history can only make dry runs.
		if sc.rewritten > 0 {
			edits.Notes = append(edits.Notes, fmt.Sprintf("edits may have been overwritten, and are not shown, because the history cannot be read: %v", err))
		}
		return overwrites, edits
	}
	edits.labels.OtherWriter = sc.lastRun
	edits.texts = map[hooks.Sum][]byte{}
	overwrites.texts = edits.texts
	for _, s := range sc.hooks {
		if s.installed.Kind == Unreadable || pl.unfinished[s.path] {
			continue
		}
		whose, lost := sc.judge(s), s.lastSeen()
		next := pl.nextRecord(s, whose)
		switch {
		case whose == notYet:
			pl.unfinished[s.path] = true
		case whose == byOverwrite && s.losesSomething(pl.restoresEdits):
			next.Overwritten = pl.saveOverwritten(overwrites, id, s, pl.restoresEdits && s.installed.Kind == File)
			overwrites.records[s.path] = next.withDraft(s.last.Draft)
		case whose == inDoubt && s.mayLoseSomething():
			next.Overwritten = pl.saveOverwritten(overwrites, id, s, false)
			overwrites.records[s.path] = next.withDraft(s.last.Draft)
		case lost.Edit && !s.file.HasContent(lost.Before.Sum) && (s.shipped.Kind == File || s.last.exists() || whose == inDoubt):
			pl.saveReplaced(edits, lost, "your earlier edit, which you replaced")
		}
		// A program that goes on writing replaces its own draft, and that loses nothing.
		wentOn := s.written() && !s.known && !sc.writer.hasRun()
		if draft := s.last.Draft; draft.Kind == File && draft != next.Draft && !s.file.HasContent(draft.Sum) && !wentOn {
			lost.Before, lost.Edit, lost.Mode = draft, true, 0
			pl.saveReplaced(edits, lost, "it was still open for writing when it was replaced")
			edits.Notes = append(edits.Notes, s.path+` was replaced while a program had it open; "hook-sync history" has what that program had written`)
		}
		if !next.equal(s.last) {
			edits.records[s.path], edits.texts[s.file.Sum] = next, s.data
		}
	}
	return overwrites, edits
}

// nextRecord returns the record that describes the file as it is.
func (pl *planner) nextRecord(s *seenHook, whose verdict) record {
	next, recorded := s.last, s.recorded.copy()
	if whose == notYet {
		if s.file.Kind == File && !s.known && len(s.rest) == 0 && !s.file.HasContent(s.last.SavedEdit.Edit.Sum) {
			next.Draft = s.file
		}
		return next
	}
	// A shipped copy is recorded at once, as a sync would. If snapd rolls its
	// revision back before any sync has run, it must not look like an edit.
	// The first sync, and one that renames the hook, have to find it without a record.
	needsNoRecord := s.known && !s.last.live() && (s.renamedFrom != nil || pl.store.state.Hooks == "")
	if s.installed.Kind == File && !needsNoRecord && (whose == byOverwrite || s.rewritten() && s.file == s.shipped) {
		recorded = Copy{Kind: File, Sum: s.file.Sum, Executable: s.last.Executable}
		if s.file == s.shipped || !s.last.exists() {
			recorded = s.file
		}
		next = next.withCopy(recorded)
		next.LastShipped = hooks.Sum{}
	}
	if s.rewritten() && s.file.HasContent(s.shipped.Sum) {
		next.Pinned = nil
	}
	next.Modified, next.SavedEdit, next.Draft = s.modified, newSavedEdit(s.file, recorded, s.shipped, s.mode), Copy{}
	switch last := s.last.SavedEdit; {
	case s.putBack && last.Edit == s.file:
		next.SavedEdit.Mode = last.Mode // The other writer's chmod -R is reversed when it ends.
	case s.known && !s.file.HasContent(recorded.Sum) && !s.file.HasContent(s.shipped.Sum) && (whose == byOverwrite || !s.written() && last.Edit.Kind == Absent):
		next.SavedEdit = savedEdit{} // An overwrite has left another revision's copy.
	}
	// An overwritten edit is out of date once the operator has made it again, or another.
	if edit, ok := pl.history.overwrittenEdit(s.path, s.last); ok && edit.Before == s.file || whose == byOperator && s.written() {
		next.Overwritten = 0
	}
	return next
}

// saveOverwritten returns the history entry that has an overwritten edit, which
// is the new entry id if a step had to be added to p. An edit that is only
// reported gets a new entry each time, so that a plain undo finds it.
func (pl *planner) saveOverwritten(p *Plan, id ID, s *seenHook, willRestore bool) ID {
	lost := s.lastSeen()
	if s.last.SavedEdit.isText() {
		// A text that was in doubt comes back together with the report of the edit before it.
		lost.Recorded.Overwritten = s.last.Overwritten
	}
	if willRestore {
		if earlier := pl.history.findEdit(lost, true); earlier != 0 {
			return earlier
		}
	}
	if !pl.hasContentOf(p, lost) {
		return 0
	}
	lost.Slot = len(p.steps)
	p.steps = append(p.steps, lost)
	if !willRestore {
		item := Item{Path: s.path, Action: None, Reason: string(lost.Reason), Warning: true, Overwritten: id}
		if s.installed.Kind == Link {
			item.Saved = filepath.Join(pl.store.path, lost.savedIn(entryFolder(id)))
		}
		p.Items = append(p.Items, item)
	}
	return id
}

// saveReplaced adds a step to p, unless the history has its text already.
func (pl *planner) saveReplaced(p *Plan, lost step, reason text) {
	lost.Reason = reason
	if pl.history.findEdit(lost, false) == 0 && pl.hasContentOf(p, lost) {
		p.steps = append(p.steps, lost)
	}
}

// hasContentOf reports whether the objects folder still has what a step lost, and
// adds a note to p if it does not.
func (pl *planner) hasContentOf(p *Plan, lost step) bool {
	if lost.Before.Kind == Absent {
		return true
	}
	kept, err := transaction.Inspect(pl.store.fs, objectFile(lost.Before.Sum))
	if errors.Is(err, fs.ErrPermission) {
		return true // This is the dry run of a user who is not root.
	}
	if !kept.HasContent(lost.Before.Sum) {
		p.Notes = append(p.Notes, fmt.Sprintf("%s: %s, and its saved copy is gone", lost.Path, lost.Reason))
	}
	return kept.HasContent(lost.Before.Sum)
}

// recordFile makes a hook's new record describe the file that the plan leaves. The
// mode of a new file is added by the writer.
func (pl *planner) recordFile(p *Plan, h *hookPlan) {
	if !pl.recordsEdits || h.installed.Kind == Unreadable {
		return
	}
	now := pl.store.state.records[h.source()]
	h.record.Modified, h.record.SavedEdit, h.record.Draft = now.Modified, now.SavedEdit, now.Draft
	switch {
	case h.after.Kind == Absent && h.record.expectsFile():
		h.record.Modified, h.record.SavedEdit = noFile, savedEdit{}
	case h.after != h.onDisk() && h.after.Kind == File:
		h.record.Modified, h.record.SavedEdit = p.modified.UnixNano(), newSavedEdit(h.after, h.record.copy(), h.shipped, 0)
	case h.after != h.onDisk() || h.after.Kind == Absent:
		h.record.Modified, h.record.SavedEdit = 0, savedEdit{}
	case now.SavedEdit.Edit == h.record.copy():
		h.record.SavedEdit = savedEdit{}
	case now.SavedEdit.Edit.Kind == File:
		h.record.SavedEdit.Recorded = h.record.copy()
	}
}
