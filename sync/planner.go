package sync

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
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

	recordsEdits, restoresEdits bool
	otherWriter                 OtherWriter
	// wantsOverwritten is set by commands that work on an overwritten edit, whether
	// or not a sync would restore it.
	wantsOverwritten bool

	// The other fields are those of the last scan, where edits are recorded.

	probed map[string]files.Probed
	// unfinished has the hooks that are still changing. No plan touches them.
	unfinished map[string]bool
	// displaced has the hooks that were put back, and finished those whose restore
	// this call has just finished. See displacedFiles.
	displaced, finished map[string][]hooks.Sum
	found               findings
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
	return h.after != h.onDisk() || h.from != "" && h.onDisk().Kind != Absent || h.inTheWay != nil
}

func (pl *planner) planSync() (*Plan, error) {
	p := pl.newPlan(Syncing)
	pl.label(p)
	if p.hooksFolderGone {
		p.Notes = append(p.Notes, fmt.Sprintf("the hooks folder %s is gone: every hook is installed again", pl.installed.Path))
	}
	for _, name := range pl.tree.Odd {
		p.Notes = append(p.Notes, fmt.Sprintf("the package's %s is left out: it is neither a file nor a link to one in the tree", name))
	}
	p.Notes = append(p.Notes, pl.history.lateEdits()...)
	adopting := pl.isAdopting()
	decided := pl.decideAll()
	pl.noteEdits(p, decided)
	for _, h := range decided {
		if adopting && h.action == Install && h.from == "" {
			h.reason, h.warn = "either new in the package, or deleted here before the first sync", true
		}
		pl.add(p, h)
		p.leaves[h.path] = pl.stateOf(h)
	}
	return p, nil
}

// isAdopting reports whether hooks are installed, and none has ever been recorded.
func (pl *planner) isAdopting() bool {
	for _, r := range pl.store.state.records {
		if r.exists() || r.Pinned != nil {
			return false
		}
	}
	return pl.hasShippedHooks()
}

// isBeforeFirstSync reports whether the next sync is a first install.
func (pl *planner) isBeforeFirstSync() bool {
	return pl.store.state.BeforeFirstSync || !pl.store.hasSynced() && !pl.hasShippedHooks()
}

// hasShippedHooks reports whether a hook is installed that is or ever was shipped.
// With no shipped tree, any hook counts.
func (pl *planner) hasShippedHooks() bool {
	if pl.tree == nil {
		return !pl.installed.ContainsOnly(".", nil)
	}
	return slices.ContainsFunc(pl.knownPaths(), func(name string) bool { return !pl.installed.ContainsOnly(name, nil) })
}

// noteMissingHooks follows the loss of the records. It keeps the sync from installing
// a hook that the operator may have deleted. Whichever call replaces the damaged state
// stores this with it.
func (pl *planner) noteMissingHooks() {
	for name := range pl.tree.Hooks {
		if present, err := pl.installed.Has(name); pl.installed.FS != nil && !present && err == nil {
			pl.store.state.records[name] = record{Retired: missing}
		}
	}
}

// decideAll decides on every hook.
func (pl *planner) decideAll() []*hookPlan {
	all := pl.readCopies()
	for _, c := range all {
		pl.reverseOverwrite(c)
	}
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
			h.reason, h.warn = h.reason+"; the file with its old name "+source.path+" is kept, and also runs", true
		}
	}
	return plans
}

func (pl *planner) decideOne(c *copies) *hookPlan {
	h := &hookPlan{copies: c, decision: decide(c.shipped, c.recorded, c.installed)}
	switch {
	case errors.Is(c.unreadable, files.ErrOpenForWriting):
		h.reason, h.warn = c.unreadable.Error(), false
	case c.unreadable != nil:
		h.reason += ": " + c.unreadable.Error()
	case c.reversal != nil && c.shipped.Kind == Absent && !c.recorded.live():
		h.action, h.reason = Keep, "your own hook"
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

func (pl *planner) item(h *hookPlan) Item {
	item := Item{
		Path: h.path, Action: h.action, Reason: h.reason, From: h.from,
		Conflict: h.action == Conflict, Warning: h.warn, Overwritten: h.record.Overwritten,
	}
	pl.describeOverwrite(h, &item)
	if h.from != "" {
		item.Action, item.Reason = Rename, "was "+h.from+"; "+item.Reason
	}
	return item
}

// add puts one hook's decision into the plan.
func (pl *planner) add(p *Plan, h *hookPlan) {
	pl.recordNames(h)
	pl.recordFile(p, h)
	if p.hooksFolderGone || !h.record.equal(pl.store.state.records[h.path]) {
		p.records[h.path] = h.record
	}
	if h.action == unlisted {
		return
	}
	item := pl.item(h)
	p.Items = append(p.Items, item)
	if !h.moves() && h.from == "" && p.command == Syncing {
		return
	}
	st := step{
		Path: text(h.path), From: text(h.from), Action: item.Action, Reason: text(item.Reason),
		Before: h.onDisk(), After: h.after, Recorded: h.recorded.withoutFile(),
		Edit:    h.installed.Kind != Absent && !h.unedited() && h.reversal == nil,
		content: h.content,
	}
	if st.Edit && st.Before.Kind == File && st.replaces() {
		attrs, _ := files.ReadAttrs(pl.installed.FS, pl.installed.Locate(h.source())) // Replacing the file meets the same error.
		st.Mode = attrs.Mode.Perm()
	}
	if h.reversal != nil && h.after.Kind == File {
		st.afterMode = h.reversal.mode
		if h.installed.HasContent(h.after.Sum) {
			st.saved = h.reversal.saved
		}
	}
	if h.inTheWay != nil {
		p.steps = append(p.steps, step{Path: st.Path, Action: Remove, Reason: "another program created it, and a renamed hook needs its name", Before: h.inTheWay.onDisk})
	}
	p.outcome[h.path] = outcome{h.after, pl.installed.Locate(h.source())}
	if h.from != "" {
		former := h.recorded
		if !former.exists() {
			former = former.withCopy(h.shipped)
		}
		former = record{Sum: former.Sum, Executable: former.Executable, Retired: renamed}
		if pl.recordsEdits {
			former.Modified = noFile
		}
		p.records[h.from] = former
		p.outcome[h.from] = outcome{}
	}
	p.steps = append(p.steps, st)
}
