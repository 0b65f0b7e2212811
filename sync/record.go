package sync

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// retirement is what became of a hook that is no longer shipped. Its record
// stays, so that a revert remembers what the operator had done.
type retirement string

const (
	stillShipped retirement = ""
	// removed means that we removed it, and it was as shipped.
	removed retirement = "removed"
	// removedFlipped means that we removed it, and the operator had changed its execute bit.
	removedFlipped retirement = "removed-flipped"
	// leftToOperator means that the operator had edited or deleted it.
	leftToOperator retirement = "left"
	// renamed means that its record moved to another name.
	renamed retirement = "renamed"
	// missing means that the hook was not installed when the state was damaged. It
	// may be new, or the operator may have deleted it.
	missing retirement = "missing"
)

// record is what we remember of one path. The zero value is no record.
type record struct {
	// Sum and Executable are the recorded copy.
	Sum        hooks.Sum  `json:"sha256,omitzero"`
	Executable bool       `json:"executable,omitempty"`
	Retired    retirement `json:"retired,omitempty"`
	// LastShipped is the shipped copy as of the last sync, if that is not the
	// recorded one. A rename is recognised by it.
	LastShipped hooks.Sum `json:"unsettled,omitzero"`
	// Aliases are the hook's other names, so that a revert can rename it back.
	Aliases []text `json:"aliases,omitempty"`
	// Pinned is set by an undo: while this copy is shipped, no sync changes the
	// file. The zero sum stands for "not shipped".
	Pinned *hooks.Sum `json:"held,omitempty"`
	// Applied is what ApplyEdits last made of the hook. While the hook is still
	// like that, the next call may replace it.
	Applied Difference `json:"applied,omitzero"`

	// The other fields are set only where edits are recorded. See Options.RecordEdits.

	// Modified is the installed file's mtime when it was last seen, in nanoseconds
	// since 1970. It is noFile if there was none, and 0 if that is not known. It tells
	// only whether the file has been written since, and never when or by whom.
	Modified int64 `json:"modified,omitempty"`
	// SavedEdit is that file, unless it was the recorded or the shipped copy.
	SavedEdit savedEdit `json:"seen,omitzero"`
	// Draft is what a program has written to the file since, and has not yet closed.
	Draft Copy `json:"draft,omitzero"`
	// Overwritten is the history entry of an edit that another program replaced, and
	// that is not back yet.
	Overwritten ID `json:"overwritten,omitempty"`
}

// noFile is the value of record.Modified for a hook that was not there.
const noFile = -1

// savedEdit is an edit whose content is in the objects folder, and the recorded
// copy that it was made from. For a link, it is the file that the link leads to.
type savedEdit struct {
	Edit     Copy        `json:"edit"`
	Recorded Copy        `json:"recorded"`
	Mode     fs.FileMode `json:"mode,omitempty"`
}

// newSavedEdit returns the zero value if installed is no edited file.
func newSavedEdit(installed, recorded, shipped Copy, mode fs.FileMode) savedEdit {
	if installed.Kind != File || installed == recorded || installed == shipped {
		return savedEdit{}
	}
	return savedEdit{installed, recorded, mode}
}

// isText reports whether the edit is more than a change of the execute bit.
func (e savedEdit) isText() bool { return e.Edit.Sum != e.Recorded.Sum }

// lastSeen describes the installed file of the last scan, as the first half of a
// step that replaces it.
func (r record) lastSeen(name string) step {
	st := step{Path: text(name), Reason: overwritten, Before: r.copy(), Recorded: r.withoutFile()}
	switch saved := r.SavedEdit; {
	case saved.Edit.Kind == File:
		st.Before, st.Mode, st.Edit = saved.Edit, saved.Mode, saved.isText()
		st.Recorded.Sum, st.Recorded.Executable = saved.Recorded.Sum, saved.Recorded.Executable
	case r.Modified == noFile:
		st.Before = Copy{}
	}
	return st
}

// withoutFile returns the record with nothing of what was seen of the installed file.
func (r record) withoutFile() record {
	r.Modified, r.SavedEdit, r.Draft, r.Overwritten = 0, savedEdit{}, Copy{}, 0
	return r
}

func (r record) withDraft(draft Copy) record {
	r.Draft = draft
	return r
}

// expectsFile reports whether it means something that no file is installed.
func (r record) expectsFile() bool { return r.exists() || r.Pinned != nil || r.Retired == missing }

func (r record) exists() bool { return r.Sum != hooks.Sum{} }

// live reports whether the hook was still shipped at the last sync.
func (r record) live() bool { return r.exists() && r.Retired == stillShipped }

// lastShipped returns the sum that the last sync saw shipped, if it saw one.
func (r record) lastShipped() (hooks.Sum, bool) {
	return cmp.Or(r.LastShipped, r.Sum), r.live() || r.LastShipped != hooks.Sum{}
}

func (r record) copy() Copy {
	if !r.exists() {
		return Copy{}
	}
	return Copy{Kind: File, Sum: r.Sum, Executable: r.Executable}
}

// withCopy returns the record with shipped as its recorded copy.
func (r record) withCopy(shipped Copy) record {
	r.Sum, r.Executable, r.Retired = shipped.Sum, shipped.Executable, stillShipped
	return r
}

func (r record) pinnedAt(shipped Copy) bool { return r.Pinned != nil && *r.Pinned == shipped.Sum }

// objects lists the content that the record needs kept.
func (r record) objects() []hooks.Sum {
	return []hooks.Sum{r.Sum, r.SavedEdit.Edit.Sum, r.SavedEdit.Recorded.Sum, r.Draft.Sum}
}

func (r record) equal(o record) bool {
	return r.copy() == o.copy() && r.Retired == o.Retired && r.LastShipped == o.LastShipped && slices.Equal(r.Aliases, o.Aliases) && r.Applied == o.Applied &&
		(r.Pinned == o.Pinned || r.Pinned != nil && o.Pinned != nil && *r.Pinned == *o.Pinned) &&
		r.Modified == o.Modified && r.SavedEdit == o.SavedEdit && r.Draft == o.Draft && r.Overwritten == o.Overwritten
}

func (r record) check() error {
	if !slices.Contains([]retirement{stillShipped, removed, removedFlipped, leftToOperator, renamed, missing}, r.Retired) {
		return fmt.Errorf("unknown value %q for retired", r.Retired)
	}
	return checkPaths(r.Aliases...)
}

func checkPaths(names ...text) error {
	for _, name := range names {
		if err := hookfile.CheckPath(string(name)); err != nil {
			return err
		}
	}
	return nil
}

// text is a stored string, such as a path, that need not be UTF-8.
type text = stored.Text
