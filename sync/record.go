package sync

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// fate is what became of a hook that is no longer shipped. Its record stays as
// a tombstone, so that a revert remembers what the operator had done.
type fate string

const (
	stillShipped fate = ""
	// removed: we removed it, as it was shipped.
	removed fate = "removed"
	// removedFlipped: we removed it, and the operator had flipped its execute bit.
	removedFlipped fate = "removed-flipped"
	// left: the operator had edited or deleted it.
	left fate = "left"
	// renamed: its record moved to another name.
	renamed fate = "renamed"
)

// record is what we remember of one path. The zero value is no record.
type record struct {
	// Sum and Executable are the recorded copy.
	Sum        hooks.Sum `json:"sha256,omitzero"`
	Executable bool      `json:"executable,omitempty"`
	Fate       fate      `json:"retired,omitempty"`
	// Unsettled is the shipped copy as of the last sync, if that is not the
	// recorded one. A rename is recognised by it.
	Unsettled hooks.Sum `json:"unsettled,omitzero"`
	// Aliases are the hook's other names, so that a revert can rename it back.
	Aliases []text `json:"aliases,omitempty"`
	// Held is set by an undo: while this copy is shipped, no sync changes the
	// file. The zero sum stands for "not shipped".
	Held *hooks.Sum `json:"held,omitempty"`
	// Seen is an edit that Watch has saved, and Overwritten the history entry
	// of one that another program replaced.
	Seen        seen `json:"seen,omitzero"`
	Overwritten ID   `json:"overwritten,omitempty"`
}

type seen struct {
	Edit     Copy `json:"edit"`
	Recorded Copy `json:"recorded"`
}

func (r record) exists() bool { return r.Sum != hooks.Sum{} }
func (r record) live() bool   { return r.exists() && r.Fate == stillShipped }

// lastShipped returns the sum that the last sync saw shipped, if it saw one.
func (r record) lastShipped() (hooks.Sum, bool) {
	return cmp.Or(r.Unsettled, r.Sum), r.live() || r.Unsettled != hooks.Sum{}
}

func (r record) copy() Copy {
	if !r.exists() {
		return Copy{}
	}
	return Copy{File, r.Sum, r.Executable}
}

// settledAt returns the record with shipped as its recorded copy.
func (r record) settledAt(shipped Copy) record {
	r.Sum, r.Executable, r.Fate = shipped.Sum, shipped.Executable, stillShipped
	return r
}

func (r record) heldAt(shipped Copy) bool { return r.Held != nil && *r.Held == shipped.Sum }

// objects lists the content that the record needs kept.
func (r record) objects() []hooks.Sum {
	return []hooks.Sum{r.Sum, r.Seen.Edit.Sum, r.Seen.Recorded.Sum}
}

func (r record) equal(o record) bool {
	return r.copy() == o.copy() && r.Fate == o.Fate && r.Unsettled == o.Unsettled && slices.Equal(r.Aliases, o.Aliases) &&
		(r.Held == o.Held || r.Held != nil && o.Held != nil && *r.Held == *o.Held) &&
		r.Seen == o.Seen && r.Overwritten == o.Overwritten
}

func (r record) check() error {
	if !slices.Contains([]fate{stillShipped, removed, removedFlipped, left, renamed}, r.Fate) {
		return fmt.Errorf("unknown value %q for retired", r.Fate)
	}
	return checkPaths(r.Aliases...)
}

func checkPaths(names ...text) error {
	for _, name := range names {
		if err := hooks.CheckPath(string(name)); err != nil {
			return err
		}
	}
	return nil
}

type text = stored.Text
