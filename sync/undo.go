package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// Undo reverses the change that id names, or for "" the last one that is not the
// operator's own edit. A hook that was edited since is kept, and if that leaves
// nothing to do it is an error.
//
// The undo is a change itself. No sync repeats the undone change for a hook until
// its shipped copy changes again.
func Undo(ctx context.Context, o Options, id string) (*Plan, error) {
	return o.change(ctx, func(pl *planner) (*Plan, error) {
		c, err := pl.history.findEntry(id)
		if err != nil {
			return nil, err
		}
		if name, ok := c.fileAndFolder(); ok {
			return nil, hint.With(hint.Mark(ErrCannotUndo, fmt.Errorf("cannot undo change %d: the package turned %q from a file into a folder, or back", c.ID, name)),
				`go back to the earlier package; "hook-sync history %d" shows where the files are saved`, c.ID)
		}
		p := pl.newPlan(Undoing)
		p.undoes = c.ID
		for i, st := range c.Steps {
			if i+1 < len(c.Steps) && c.Steps[i+1].Path == st.Path {
				continue // It only cleared the way for the rename that follows.
			}
			pl.followRename(c, &st)
			if err := pl.planUndo(p, c, &st); err != nil {
				p.Items = append(p.Items, Item{Path: string(st.Path), Action: Keep, Reason: err.Error(), Warning: !errors.Is(err, errUndone)})
			}
		}
		slices.SortFunc(p.Items, func(a, b Item) int { return strings.Compare(a.Path, b.Path) })
		if len(p.steps) == 0 && len(p.Items) > 0 {
			return nil, hint.With(hint.Mark(ErrCannotUndo, fmt.Errorf("cannot undo change %d: %q: %s", c.ID, p.Items[0].Path, p.Items[0].Reason)),
				`nothing was changed; "hook-sync history %d" shows where its files are saved`, c.ID)
		}
		return p, nil
	})
}

// fileAndFolder finds a path that one step has as a hook, and another as its folder.
func (c *change) fileAndFolder() (string, bool) {
	paths := map[string]bool{}
	for _, st := range c.Steps {
		paths[string(st.Path)] = true
	}
	for _, st := range c.Steps {
		for _, folder := range transaction.FoldersAbove(string(st.Path)) {
			if paths[folder] {
				return folder, true
			}
		}
	}
	return "", false
}

// bringsEditBack reports whether the undo of a step returns something of the operator's.
func (c *change) bringsEditBack(st *step) bool { return st.Edit || c.Command == Overwriting }

// followRename makes a step that replaced an edit one of the hook under today's name.
func (pl *planner) followRename(c *change, st *step) {
	records := pl.store.state.records
	if !c.bringsEditBack(st) || st.From != "" || records[string(st.Path)].Retired != renamed {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		hasStep := func(other step) bool { return string(other.Path) == name }
		if r := records[name]; r.live() && slices.Contains(r.Aliases, st.Path) && !slices.ContainsFunc(c.Steps, hasStep) {
			st.Path, st.Recorded.Aliases = text(name), r.Aliases
			return
		}
	}
}

var errUndone = errors.New("it is already as it was before the change")

// planUndo adds the reverse of one step to p, or says why it cannot be.
func (pl *planner) planUndo(p *Plan, c *change, done *step) error {
	name, target := string(done.Path), string(done.source())
	f := &copies{path: target, shipped: shippedCopy(pl.tree, target), recorded: pl.store.state.records[name]}
	f.installed, f.unreadable = pl.installedCopy(name, pl.probe([]string{name})[name])
	if f.unreadable != nil {
		return fmt.Errorf("cannot be read: %w", f.unreadable)
	}
	h := &hookPlan{copies: f, decision: decision{reason: fmt.Sprintf("as before change %d", c.ID), after: f.installed, record: done.Recorded}}
	if !done.replaces() && f.installed != done.After && f.installed.HasContent(f.recorded.Sum) {
		h.record = f.recorded // under the old record, this shipped copy would look edited
	}
	h.record = h.record.withoutFile()
	if c.Command != Applying { // No sync would repeat that change.
		h.record.Pinned = &f.shipped.Sum
	}
	if done.From != "" {
		if taken, _ := pl.installed.Has(target); taken {
			return fmt.Errorf("another file has its old name, %s", target)
		} else if f.recorded.Retired != stillShipped && f.installed.Kind == Absent {
			return errors.New("renamed or retired since")
		}
		f.from = name
		h.record.Aliases = withAliases(target, h.record.Aliases, name)
	}
	var saved location
	if done.replaces() {
		var err error
		if h.after, saved, err = pl.restored(c, done, f); err != nil {
			return err
		}
	}
	h.action = actionFor(f.installed, h.after)
	switch {
	case h.moves():
		if err := cmp.Or(pl.installed.CheckWritable(name), pl.installed.CheckWritable(target)); err != nil {
			return err
		}
	case f.from == "" && (done.replaces() || h.record.copy() == f.recorded.copy() && h.record.Retired == f.recorded.Retired):
		return errUndone
	}
	pl.add(p, h)
	st := &p.steps[len(p.steps)-1]
	st.saved, st.afterMode = saved, done.Mode
	if decide(f.shipped, h.record, h.after).action == Conflict {
		item := &p.Items[len(p.Items)-1]
		item.Conflict, item.Warning = true, true
		item.Reason += "; it lacks the package's change, and is in conflict"
	}
	if f.from != "" {
		// The pin on the new name keeps the next sync from renaming again.
		shipped, former := shippedCopy(pl.tree, name), p.records[name]
		former.Pinned = &shipped.Sum
		p.records[name] = former
	}
	return nil
}

// restored returns the copy to put back, and where it is saved.
func (pl *planner) restored(c *change, done *step, now *copies) (before Copy, saved location, err error) {
	if done.displaces() {
		saved = pl.history.saved(c, done)
		before, _ = transaction.Inspect(saved.fs, saved.name)
		if before.Kind == Absent || before.Kind == Special {
			return Copy{}, saved, fmt.Errorf("the history has no copy of the %s", done.Before.Kind)
		}
		if before.HasContent(done.Before.Sum) {
			before = done.Before // a recursive chmod may have reached the history
		}
	}
	// A shipped copy is no edit, even if a later sync put it there.
	installed := now.installed
	switch {
	case installed == before, installed == done.After:
	case installed.Kind == Absent && now.recorded.Retired == removed && done.Edit: // A sync removed it.
	case installed.HasContent(done.After.Sum), installed.HasContent(now.recorded.Sum) && now.recorded.live():
		left := done.After
		if left.Sum != installed.Sum {
			left = now.recorded.copy()
		}
		if installed.Executable == left.Executable {
			break
		} else if before.Kind != File {
			return Copy{}, saved, errors.New("its execute bit was changed since")
		}
		before.Executable = installed.Executable
	case installed.Kind == Absent:
		return Copy{}, saved, errors.New("deleted or renamed since")
	default:
		return Copy{}, saved, errors.New("edited since")
	}
	return before, saved, nil
}
