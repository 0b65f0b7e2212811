package sync

import (
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// planner makes plans. It reads the folders, and never writes.
type planner struct {
	tree     *hooks.Tree
	earlier  map[string][]Copy
	revision string
	mayMerge bool

	installed *transaction.Dir
	store     *store
	history   *history
	// overwrites is the plan that saved overwritten edits during this call, if any.
	overwrites *Plan
}

// hookPlan is a hook's copies with the decision about them.
type hookPlan struct {
	*copies
	decision
	// content is what to install, if it is neither shipped nor installed.
	content []byte
}

// moves reports whether the hooks folder has to change.
func (h *hookPlan) moves() bool {
	return h.after != h.installed || h.from != "" && h.installed.Kind != Absent
}

func (pl *planner) planSync() (*Plan, error) {
	p := pl.newPlan(Syncing)
	pl.label(p)
	if p.afresh {
		p.Notes = append(p.Notes, fmt.Sprintf("the hooks folder %s is gone: every hook is installed afresh", pl.installed.Path))
	}
	for _, name := range pl.tree.Odd {
		p.Notes = append(p.Notes, fmt.Sprintf("the package's %s is left out: it is neither a file nor a link to one in the tree", name))
	}
	p.Notes = append(p.Notes, pl.history.lateEdits()...)
	for _, h := range pl.decideAll() {
		pl.add(p, h)
	}
	return p, nil
}

// decideAll decides on every hook.
func (pl *planner) decideAll() []*hookPlan {
	all := pl.readCopies()
	sources := findRenames(all, pl.tree.Hooks)
	taken, stuck := pl.followRenames(all, sources)

	var plans []*hookPlan
	removing := map[string]bool{}
	for _, c := range all {
		if taken[c.path] {
			continue
		}
		h := pl.decideOne(c)
		if err := stuck[c.path]; err != nil {
			h.leaveInConflict(err.Error())
		}
		removing[c.path] = h.action == Remove
		plans = append(plans, h)
	}
	for _, h := range plans {
		pl.installIfCleared(h, removing)
		if source := sources[h.path]; source != nil && !taken[source.path] && !removing[source.path] && source.installed.Kind != Absent {
			h.reason, h.warn = h.reason+"; its former self "+source.path+" stays, and runs too", true
		}
	}
	return plans
}

func (pl *planner) decideOne(c *copies) *hookPlan {
	h := &hookPlan{copies: c, decision: decide(c.shipped, c.recorded, c.installed)}
	switch {
	case c.unreadable != nil:
		h.reason += ": " + c.unreadable.Error()
	case h.action == Conflict && pl.mayMerge && h.record.Pinned == nil:
		if err := pl.merge(h); err != nil {
			h.reason += "; not merged: " + err.Error()
		}
	case c.adopted && h.action == Update && c.installed.Sum != c.shipped.Sum:
		h.reason = "an earlier shipped copy" + bitRemark(c.shipped, h.after)
	}
	if h.from == "" && h.moves() {
		if err := pl.installed.CheckWritable(c.path); err != nil {
			h.leaveInConflict(fmt.Sprintf("cannot %s: %v", h.action, err))
		}
	}
	return h
}

// installIfCleared installs a hook whose place this plan clears, because the
// package has turned a file into a folder, or a folder into a file.
func (pl *planner) installIfCleared(h *hookPlan, removing map[string]bool) {
	if h.shipped.Kind != File || h.recorded.live() || h.from != "" {
		return
	}
	switch h.installed.Kind {
	case Blocked:
		if !slices.ContainsFunc(transaction.FoldersAbove(h.path), func(folder string) bool { return removing[folder] }) {
			return
		}
		h.installed = Copy{}
	case Folder:
		ours := false
		for name, isRemoved := range removing {
			ours = ours || isRemoved && slices.Contains(transaction.FoldersAbove(name), h.path)
		}
		if !ours || !pl.installed.ContainsOnly(h.path, removing) {
			return
		}
	default:
		return
	}
	h.decision = decide(h.shipped, h.recorded, Copy{})
}

func (h *hookPlan) item() Item {
	item := Item{
		Path: h.path, Action: h.action, Reason: h.reason, From: h.from,
		Conflict: h.action == Conflict, Warning: h.warn, Overwritten: h.record.Overwritten,
	}
	if item.Overwritten != 0 {
		item.Reason, item.Warning = item.Reason+"; "+overwritten, true
	}
	if h.from != "" {
		item.Action, item.Reason = Rename, "was "+h.from+"; "+item.Reason
	}
	return item
}

// add puts one hook's decision into the plan.
func (pl *planner) add(p *Plan, h *hookPlan) {
	pl.recordNames(h)
	if p.afresh || !h.record.equal(pl.store.state.records[h.path]) {
		p.records[h.path] = h.record
	}
	if h.action == unlisted {
		return
	}
	item := h.item()
	p.Items = append(p.Items, item)
	if !h.moves() && h.from == "" && p.command == Syncing {
		return
	}
	st := step{
		Path: text(h.path), From: text(h.from), Action: item.Action, Reason: text(item.Reason),
		Before: h.installed, After: h.after, Recorded: h.recorded,
		Edit:    h.installed.Kind != Absent && !h.unedited(),
		content: h.content,
	}
	p.outcome[h.path] = outcome{h.after, pl.installed.Locate(h.source())}
	if h.from != "" {
		former := h.recorded
		if !former.exists() {
			former = former.withCopy(h.shipped)
		}
		p.records[h.from] = record{Sum: former.Sum, Executable: former.Executable, Retired: renamed}
		p.outcome[h.from] = outcome{}
	}
	p.steps = append(p.steps, st)
}
