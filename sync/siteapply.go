package sync

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// ReasonOwnEdit is the reason of an item that differs, and that only force would change.
const ReasonOwnEdit = "this node has an edit of its own"

// ApplyEdits makes the hooks have these edits and no others, in one change.
//
// It replaces a hook that is untouched, or that an earlier call put there. Any other
// stays unless force is set, and its item has Differs set. A text is in conflict
// for as long as it is not based on the shipped copy.
func ApplyEdits(ctx context.Context, o Options, edits []Edit, force bool) (*Plan, error) {
	for _, e := range edits {
		if err := hookfile.CheckPath(e.Path); err != nil {
			return nil, err
		} else if e.hasText() && sha256.Sum256(e.Text) != e.Sum {
			return nil, hint.Mark(ErrBadContent, fmt.Errorf("the text of %q does not have its checksum", e.Path))
		}
	}
	o.Merge = false
	return o.change(ctx, func(pl *planner) (*Plan, error) {
		p, decided := pl.newPlan(Applying), pl.decideAll()
		wanted := pl.byCurrentName(p, edits, decided)
		all, err := pl.localHooks(decided, wanted)
		if err != nil {
			return nil, err
		}
		for _, l := range all {
			if l.from != "" {
				return nil, hint.With(hint.Mark(ErrSyncFirst, fmt.Errorf("%q has not yet been renamed to %q", l.from, l.path)), `run "hook-sync sync" first`)
			}
			pl.planEdit(p, l, wanted[l.path], force)
		}
		if len(p.records) > 0 {
			p.labels.BeforeFirstSync = pl.isBeforeFirstSync()
		}
		return p, nil
	})
}

// byCurrentName gives each edit the name that its hook has now. Under a name that the
// package has changed, an edit would be installed as a second hook, and both would run.
func (pl *planner) byCurrentName(p *Plan, edits []Edit, decided []*hookPlan) map[string]Edit {
	wanted, inUse := map[string]Edit{}, map[string]bool{}
	for _, e := range edits {
		wanted[e.Path] = e
	}
	for _, h := range decided {
		inUse[h.path] = h.shipped.Kind == File || h.after.Kind != Absent && wanted[h.path].hasText()
	}
	for _, h := range decided {
		for _, alias := range withAliases(h.path, h.record.Aliases, pl.tree.Hooks[h.path].RenamedFrom...) {
			former := string(alias)
			_, hasOwnEntry := wanted[h.path]
			if e, isWanted := wanted[former]; isWanted && !inUse[former] && !hasOwnEntry && h.shipped.Kind == File {
				wanted[h.path] = e
				delete(wanted, former)
				p.Notes = append(p.Notes, fmt.Sprintf("the package calls %s %s now; export the edits again", former, h.path))
			}
		}
	}
	return wanted
}

// planEdit makes one hook match an edit. For a hook that has none, e is the zero value.
func (pl *planner) planEdit(p *Plan, l localHook, e Edit, force bool) {
	h, hasFile := l.hookPlan, l.hasFile(e.Difference)
	if l.file.Kind == Unreadable || !hasFile {
		if err := pl.checkReplaceable(l, e, force); err != nil {
			p.Items = append(p.Items, Item{Path: h.path, Action: Keep, Reason: err.Error(), Conflict: h.action == Conflict, Warning: true, Differs: true})
			return
		}
	}
	// An overwritten edit has to be put back, and the records of a missing hooks folder would not count.
	isChange := !hasFile || !l.hasBase(e.Difference) || h.reversal != nil || pl.installed.FS == nil
	if !isChange {
		// The hook is now the folder's, even if the operator made it, and goes when its entry does.
		if r := pl.store.state.records[h.path]; r.Applied != e.Difference {
			r.Applied = e.Difference
			p.records[h.path] = r
		}
		if e.Path != "" {
			p.Items = append(p.Items, describeApplied(Item{Path: h.path, Action: None}, l, e))
		}
		return
	}

	if !hasFile {
		h.after = e.from(h.shipped)
	}
	h.record, h.action, h.warn = recordWith(h, e.Difference), actionFor(h.onDisk(), h.after), false
	h.reason, h.content = describeApplied(Item{}, l, e).Reason, nil
	if e.hasText() {
		h.content = append([]byte{}, e.Text...)
	}
	pl.add(p, h)
	item := &p.Items[len(p.Items)-1]
	*item = describeApplied(*item, l, e)
	if e.Private && e.hasText() {
		p.steps[len(p.steps)-1].afterMode = withExecute(0o600, h.after.Executable)
	}
}

// checkReplaceable says why a hook has to stay as it is.
func (pl *planner) checkReplaceable(l localHook, e Edit, force bool) error {
	isUntouched := l.difference() == Difference{} && l.file.Kind != Special
	everShipped := l.shipped.Kind == File || l.record.exists() || len(pl.tree.Retired[l.path])+len(pl.earlier[l.path]) > 0
	switch {
	case l.file.Kind == Unreadable:
		return fmt.Errorf("cannot be read: %w", l.unreadable)
	case l.after.Kind == Folder || l.after.Kind == Blocked:
		return errors.New(describeEdit(l.after) + ", which hook-sync leaves alone")
	case e.hasBase() && !everShipped:
		return errors.New("it is an edit of a hook that this version of the package does not have")
	case !force && !isUntouched && (l.record.Applied == Difference{} || !l.hasFile(l.record.Applied)):
		return errors.New(ReasonOwnEdit)
	}
	return pl.installed.CheckWritable(l.path)
}

// recordWith returns the record of a hook that has been given the difference d.
func recordWith(h *hookPlan, d Difference) record {
	r := h.record
	r.Applied, r.Pinned, r.Overwritten = d, nil, 0
	switch {
	case h.shipped.Kind == File && d.hasText() && d.Sum != h.shipped.Sum:
		return r.withCopy(Copy{Kind: File, Sum: d.BasedOn, Executable: h.shipped.Executable && d.hasBase()})
	case h.shipped.Kind == File:
		return r.withCopy(h.shipped)
	case r.exists() && h.after.Kind == Absent && !d.Deleted:
		r.Retired = removed
	case r.exists():
		r.Retired = leftToOperator
	}
	return r
}

// describeApplied completes the item of a hook that matches the edit.
func describeApplied(item Item, l localHook, e Edit) Item {
	item.Reason = "as in the folder"
	warn := func(why string) { item.Reason, item.Warning = item.Reason+"; "+why, true }
	switch isShipped := l.shipped.Kind == File; {
	case e.Path == "":
		item.Reason = "the folder has no edit of it"
	case !isShipped && (!e.hasText() || e.hasBase()):
		warn("the package does not ship this hook")
	case isShipped && e.Sum == l.shipped.Sum:
		warn("the package now ships this very text")
	case isShipped && e.hasText() && e.BasedOn != l.shipped.Sum:
		item.Reason, item.Conflict = item.Reason+", but not based on the copy that the package ships", true
		if !item.Action.Changes() {
			item.Action = Conflict
		}
	case item.Action == Keep && e.hasBase():
		item.Reason += ", where it is based on the copy that the package ships"
	}
	// A change of the mode alone is not one that a transaction can make.
	if info, err := os.Stat(l.at); e.Private && e.hasText() && !item.Action.Changes() && item.Path != "" && err == nil && info.Mode()&0o004 != 0 {
		warn("it is private there, but anyone may read it here")
	}
	return item
}

// IsChange reports whether the plan makes a history entry. It does so for a conflict
// that it resolves, even if no file changes.
func (p *Plan) IsChange() bool { return len(p.steps) > 0 }
