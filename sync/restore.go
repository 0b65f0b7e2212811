package sync

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// An overwrite is reversed in the plan, and not by a change of its own. The
// planner takes the overwritten edit from the history for the installed copy,
// and decides as usual. The step then replaces whatever is really on disk.

// reversal is what the planner has set aside to decide on an overwritten edit.
type reversal struct {
	// onDisk is the shipped copy that has taken the edit's place.
	onDisk Copy
	record record
	// saved is where the history has the edit's content.
	saved location
	mode  fs.FileMode
}

// savedStep is a step of a history entry, with the file that it saved.
type savedStep struct {
	step
	file location
}

// overwrittenEdit returns the step that saved the edit which r says is overwritten,
// if the history still has that edit.
func (h *history) overwrittenEdit(name string, r record) (savedStep, bool) {
	if r.Overwritten == 0 {
		return savedStep{}, false
	}
	c, err := h.entry(r.Overwritten)
	if err != nil || c.Command != Overwriting {
		return savedStep{}, false
	}
	// The hook may have been renamed since.
	for _, known := range append([]text{text(name)}, r.Aliases...) {
		if i := slices.IndexFunc(c.Steps, func(st step) bool { return st.Path == known }); i >= 0 {
			edit := savedStep{c.Steps[i], h.saved(c, &c.Steps[i])}
			// A saved file that someone has removed or changed would make every sync fail.
			kept, err := transaction.Inspect(edit.file.fs, edit.file.name)
			return edit, err != nil || kept.Sum == edit.Before.Sum
		}
	}
	return savedStep{}, false
}

// findEdit returns an entry that has saved the same edit of the same hook, or 0.
// With toRestore, it must be an overwrite of the edit under the same record.
func (h *history) findEdit(edit step, toRestore bool) ID {
	ids, _ := h.ids()
	for _, id := range slices.Backward(ids) {
		c, err := h.entry(id)
		if err != nil || toRestore && c.Command != Overwriting {
			continue
		}
		for _, st := range c.Steps {
			if st.Path != edit.Path || st.Before.Sum != edit.Before.Sum || !st.replaces() || st.Edit != edit.Edit ||
				toRestore && (st.Before != edit.Before || st.Mode != edit.Mode || !st.Recorded.equal(edit.Recorded)) {
				continue
			}
			saved := h.saved(c, &st)
			if kept, _ := transaction.Inspect(saved.fs, saved.name); kept.Sum == edit.Before.Sum {
				return id
			}
		}
	}
	return 0
}

// reverseOverwrite makes c the hook as it was before it was overwritten, if that
// is to be restored or the command asks for the edit. A text that is in doubt stays.
func (pl *planner) reverseOverwrite(c *copies) bool {
	r := c.recorded
	if c.installed.Kind != File || !pl.wantsOverwritten && !pl.restoresEdits || !c.unedited() && r.SavedEdit.isText() {
		return false
	}
	edit, ok := pl.history.overwrittenEdit(c.path, r)
	if !ok {
		return false
	}
	c.reversal = &reversal{onDisk: c.installed, record: r, saved: edit.file, mode: edit.Mode}
	// An overwrite sets the shipped execute bit. Any other is the operator's.
	if edit.Before.Kind == File && c.installed.HasContent(c.shipped.Sum) && c.installed != c.shipped {
		edit.Before.Executable = c.installed.Executable
	}
	c.installed, c.recorded = edit.Before, edit.Recorded
	c.recorded.Aliases = r.Aliases
	return true
}

// cancelReversal leaves an overwritten edit to be reported.
func (c *copies) cancelReversal() {
	if c.reversal != nil {
		c.installed, c.recorded, c.reversal = c.reversal.onDisk, c.reversal.record, nil
	}
}

// onDisk is the file that a step would replace.
func (c *copies) onDisk() Copy {
	if c.reversal != nil {
		return c.reversal.onDisk
	}
	return c.installed
}

// describeOverwrite completes the item of a hook that was overwritten.
func (pl *planner) describeOverwrite(h *hookPlan, item *Item) {
	switch {
	case h.reversal != nil && !h.moves() && h.from == "":
		item.Action, item.Reason = None, "up to date"
	case h.reversal != nil || h.inTheWay != nil:
		item.Reason, item.Restored = item.Reason+"; "+restored, true
		if item.Action == Keep || item.Action == None || item.Action == Install {
			item.Action = actionFor(h.onDisk(), h.after)
		}
	case item.Overwritten != 0 && h.installed.Kind == Link:
		item.Reason, item.Warning = item.Reason+"; "+overwrittenLink, true
		if edit, ok := pl.history.overwrittenEdit(h.path, h.record); ok && edit.displaces() {
			item.Saved = filepath.Join(pl.store.path, edit.savedIn(entryFolder(item.Overwritten)))
		}
	case item.Overwritten != 0 && !h.unedited():
		item.Reason, item.Warning, item.UnknownText = item.Reason+"; before that, "+overwritten, true, true
	case item.Overwritten != 0:
		item.Reason, item.Warning = item.Reason+"; "+overwritten, true
	}
}
