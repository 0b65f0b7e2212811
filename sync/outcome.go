package sync

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// outcome is what a path will hold once a plan is applied.
type outcome struct {
	after Copy
	at    string // where the file lies until then; "" if nowhere
}

// HookState is what the operator has made of a shipped hook.
type HookState int

// The states of a hook.
const (
	// NotShipped means that the package has no hook of that name.
	NotShipped HookState = iota
	// Untouched is a shipped copy that is enabled.
	Untouched
	// Edited is anything else that is enabled, such as another text or a link to a program.
	Edited
	// Disabled cannot be run, whatever its text is.
	Disabled
	// Deleted means that nothing is installed.
	Deleted
)

// Leaves says what the operator has made of a hook, as the plan of Run leaves it.
// An edit, a chmod -x or a deletion counts even while an overwrite has displaced it.
func (p *Plan) Leaves(path string) HookState { return p.leaves[path] }

func (pl *planner) stateOf(h *hookPlan) HookState {
	file, recorded := h.after, h.record.copy()
	if edit, ok := pl.history.overwrittenEdit(h.path, h.record); ok && file.Kind != Link {
		file, recorded = edit.Before, edit.Recorded.copy()
	} else if pl.unfinished[h.path] && (h.recorded.Modified != 0 || h.recorded.exists()) {
		file = h.recorded.lastSeen(h.path).Before
	}
	switch {
	case h.shipped.Kind == Absent:
		return NotShipped
	case file.Kind == Absent:
		return Deleted
	case file.Kind != File:
		info, err := os.Stat(filepath.Join(pl.installed.Path, h.source()))
		if err != nil || hooks.SkipFor(h.path, info.Mode()) != "" {
			return Disabled
		}
		return Edited
	case !file.Executable:
		return Disabled
	case file.Sum == h.shipped.Sum || file.Sum == recorded.Sum:
		return Untouched
	}
	return Edited
}

// Event returns what hooks.List will, once the plan of a dry run is applied.
func (p *Plan) Event(event string) ([]hooks.Entry, error) {
	now, err := hooks.List(p.dir, event)
	if err != nil {
		return nil, err
	}
	skips := map[string]hooks.Skip{}
	for _, e := range now {
		if _, differs := p.outcome[e.Path]; !differs {
			skips[e.Path] = e.Skip
		}
	}
	for name, o := range p.outcome {
		switch folders := transaction.FoldersAbove(name); {
		case len(folders) == 0 || folders[0] != event+".d" || o.after.Kind == Absent:
		case len(folders) > 1:
			skips[folders[1]] = hooks.NotAFile
		default:
			skips[name] = o.skip(p.dir, name)
		}
	}
	var entries []hooks.Entry
	for _, name := range slices.Sorted(maps.Keys(skips)) {
		entries = append(entries, hooks.Entry{Path: name, Skip: skips[name]})
	}
	return entries, nil
}

func (o outcome) skip(dir, name string) hooks.Skip {
	if skip := o.skipByMode(dir, name); skip != "" {
		return skip
	}
	dir, file := files.Absolute(dir), ""
	if o.at != "" {
		file = filepath.Join(dir, o.at)
	}
	if files.UnsafeFolderAfterMove(file, filepath.Join(dir, name)) != "" {
		return hooks.Replaceable
	}
	return ""
}

func (o outcome) skipByMode(dir, name string) hooks.Skip {
	info, err := os.Stat(filepath.Join(dir, o.at))
	switch {
	case o.after.Kind == File && err == nil && info.Mode().IsRegular():
		return hooks.SkipFor(name, withExecute(info.Mode(), o.after.Executable))
	case o.after.Kind == File:
		return hooks.SkipFor(name, withExecute(0o644, o.after.Executable))
	case o.after.Kind == Folder:
		return hooks.NotAFile
	case err != nil:
		return hooks.BrokenLink
	}
	return hooks.SkipFor(name, info.Mode())
}
