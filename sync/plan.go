package sync

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
)

// Action is what a plan does with a hook.
type Action string

// The actions.
const (
	None     Action = "none"
	Install  Action = "install"
	Update   Action = "update"
	Remove   Action = "remove"
	Rename   Action = "rename"
	Keep     Action = "keep"
	Conflict Action = "conflict"
	Merge    Action = "merge"

	unlisted Action = "" // the path is not ours
)

// Changes reports whether the action changes the hooks folder.
func (a Action) Changes() bool { return a != None && a != Keep && a != Conflict && a != unlisted }

// Item is one hook's part in a plan.
type Item struct {
	Path   string `json:"path"`
	Action Action `json:"action"`
	Reason string `json:"reason"`
	// From is the former path of a Rename.
	From string `json:"from,omitempty"`
	// Conflict is set for a Conflict, and for a Rename that carries one along.
	Conflict bool `json:"conflict,omitempty"`
	// Warning marks something kept that the operator should know about.
	Warning bool `json:"warning,omitempty"`
	// Overwritten is the history entry of an edit that another program replaced.
	Overwritten ID `json:"overwritten,omitempty"`
	// Saved is where that entry keeps the edit, if it was overwritten through a
	// link. Undo cannot put such an edit back, because it writes through no link.
	Saved string `json:"saved,omitempty"`
	// UnknownText is set if what replaced that edit is no shipped copy, and so may be
	// the operator's too. KeepEdit then keeps that text.
	UnknownText bool `json:"-"`
	// Restored is set if the plan puts back an edit that was overwritten. The hook
	// then changes even if the action is Conflict.
	Restored bool `json:"restored,omitempty"`
	// Differs is set by ApplyEdits for a hook that it has not made to match.
	Differs bool `json:"differs,omitempty"`
}

// Direction compares two versions.
type Direction string

// The directions. Versions that are equal, or cannot be parsed, have none.
const (
	Upgrade   Direction = "upgrade"
	Downgrade Direction = "downgrade"
)

// Plan is what a call did, or in a dry run would do.
type Plan struct {
	Revision string `json:"revision,omitempty"`
	// Version and LastVersion are the manifests', or else the revisions.
	Version     string    `json:"version,omitempty"`
	LastVersion string    `json:"lastVersion,omitempty"`
	Direction   Direction `json:"direction,omitempty"`
	// Items is sorted by path. Files that were never shipped are not in it.
	Items []Item `json:"hooks"`
	// Own lists the operator's own hooks, which are not among the items of a sync.
	Own []string `json:"ownHooks,omitempty"`
	// Notes tell of what concerns no single item, such as damaged state.
	Notes []string `json:"warnings,omitempty"`
	// Change is the new history entry, if there is one.
	Change ID `json:"change,omitempty"`
	// Retry is set by Watch if the other writer is still running, so that Watch
	// should be called again soon.
	Retry bool `json:"-"`

	command Command
	undoes  ID
	labels  labels
	steps   []step
	records map[string]record // those that change
	// made is set if the steps have been carried out already, and are only remembered.
	made bool
	// texts has the content of the edits that a scan has read.
	texts map[hooks.Sum][]byte
	// modified is the mtime for new files, if the records have to know it.
	modified time.Time
	// hooksFolderGone is set if the hooks folder is gone, and the records with it.
	hooksFolderGone bool
	// outcome is what differs from the folder on disk once the plan is applied.
	outcome map[string]outcome
	// leaves has the shipped hooks, in the plan of a sync.
	leaves map[string]HookState
	// edits are those that the plan of a sync leaves.
	edits      []Edit
	editsKnown bool
	dir        string
}

// onlyRemembers reports whether the plan adds to the history what has happened already.
func (p *Plan) onlyRemembers() bool { return p.command.savesEdits() || p.made }

// Installed returns the path of an item's hook on the machine.
func (p *Plan) Installed(item Item) string { return filepath.Join(p.dir, item.Path) }

// Changes counts the hooks that the plan changes.
func (p *Plan) Changes() (n int) {
	for _, item := range p.Items {
		if item.Action.Changes() || item.Restored {
			n++
		}
	}
	return n
}

// NeedsAttention reports whether the plan of a dry run has a change to make, a
// conflict or an overwritten edit. A kept edit needs none.
func (p *Plan) NeedsAttention() bool {
	return slices.ContainsFunc(p.Items, func(item Item) bool { return item.Action.Changes() || item.Conflict || item.Overwritten != 0 })
}

// Conflicts lists the hooks that are in conflict once the plan is applied.
func (p *Plan) Conflicts() (paths []string) {
	for _, item := range p.Items {
		if item.Conflict {
			paths = append(paths, item.Path)
		}
	}
	return paths
}

func (pl *planner) newPlan(command Command) *Plan {
	p := &Plan{
		Revision:        cmp.Or(pl.revision, string(pl.store.state.Revision)),
		Items:           []Item{},
		command:         command,
		labels:          pl.store.state.labels,
		records:         map[string]record{},
		outcome:         map[string]outcome{},
		leaves:          map[string]HookState{},
		dir:             pl.installed.Path,
		hooksFolderGone: pl.installed.FS == nil && len(pl.store.state.records) > 0,
	}
	if pl.recordsEdits {
		p.modified = time.Now().Truncate(time.Second) // Some filesystems keep no more.
	}
	for name := range pl.installed.Moved() {
		c, _ := pl.installed.Inspect(name)
		p.outcome[name] = outcome{c, pl.installed.Locate(name)}
	}
	for name := range pl.displaced {
		if c, _ := pl.installed.Inspect(name); pl.isStandIn(name, c) {
			p.outcome[name] = outcome{}
		}
	}
	return p
}

// label notes the tree that a sync is about to record.
func (pl *planner) label(p *Plan) {
	last, tree := p.labels, pl.tree
	p.labels = labels{
		Revision: text(p.Revision), Version: text(tree.Version), Source: text(tree.Dir),
		Hooks: text(pl.installed.Path), State: text(pl.store.path), OtherWriter: last.OtherWriter,
	}
	p.Version, p.LastVersion = tree.Version, string(last.Version)
	if p.Version == "" {
		p.Version, p.LastVersion = p.Revision, string(last.Revision)
	}
	p.Direction = direction(p.LastVersion, p.Version)
}
