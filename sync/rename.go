package sync

import (
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// findRenames pairs hooks that are no longer shipped with the ones that they
// have become: as the manifest declares, as an earlier rename recorded, or by
// checksum. It maps each new path to the copies of the old one.
func findRenames(all []*copies, manifest map[string]hooks.Hook) map[string]*copies {
	leaving, arriving := map[string]*copies{}, map[string]*copies{}
	leftSums, arrivedSums := map[string]hooks.Sum{}, map[string]hooks.Sum{}
	for _, c := range all {
		switch r := c.recorded; {
		case c.shipped.Kind == Absent && r.Retired != renamed && (r.exists() || c.installed.Kind != Absent):
			leaving[c.path] = c
			if sum, ok := r.lastShipped(); ok {
				leftSums[c.path] = sum
			}
		case c.shipped.Kind == File && !r.live() && !r.pinnedAt(c.shipped):
			arriving[c.path], arrivedSums[c.path] = c, c.shipped.Sum
		}
	}
	if len(leaving) == 0 {
		return nil
	}
	sources := map[string]*copies{}
	pair := func(from, to string) {
		source, target := leaving[from], arriving[to]
		if source == nil || target == nil {
			return
		}
		// The new name may have been shipped and retired before. Its own record
		// then says what the operator did to it, and another retired hook's record
		// must not replace that. A hook that was shipped until now may.
		if !source.recorded.live() && target.recorded.exists() && target.recorded.Retired != renamed {
			return
		}
		sources[to] = source
		delete(leaving, from)
		delete(arriving, to)
	}
	// A hook can have several former names. The one that was shipped until now is
	// the latest, so those are paired first.
	for _, live := range []bool{true, false} {
		for _, c := range all {
			for _, former := range manifest[c.path].RenamedFrom {
				if source := leaving[former]; source != nil && source.recorded.live() == live {
					pair(former, c.path)
				}
			}
			if c.recorded.live() == live {
				for _, alias := range slices.Backward(c.recorded.Aliases) {
					pair(c.path, string(alias))
				}
			}
		}
		if live {
			for from, to := range hookfile.MatchRenames(leftSums, arrivedSums) {
				pair(from, to)
			}
		}
	}
	return sources
}

// followRenames gives each renamed hook the record and the installed copy of its
// source. taken has the sources that need no decision of their own. stuck has
// the new paths to which the installed file cannot move, with the reason.
func (pl *planner) followRenames(all []*copies, sources map[string]*copies) (taken map[string]bool, stuck map[string]error) {
	taken, stuck = map[string]bool{}, map[string]error{}
	for _, c := range all {
		source := sources[c.path]
		if source != nil && c.installed.Kind == Unreadable {
			// Both names stay as they are until we can read what has the new one.
			taken[source.path] = true
		}
		if source == nil || c.installed.Kind != Absent || source.installed.Kind == Blocked {
			continue
		}
		// If the hook cannot move, its new name is not installed, or both would run.
		for _, name := range []string{source.path, c.path} {
			if err := pl.installed.CheckWritable(name); err != nil && source.installed.Kind != Absent {
				stuck[c.path] = fmt.Errorf("renamed from %s, which cannot move: %w", source.path, err)
			}
		}
		taken[source.path] = true
		if stuck[c.path] == nil {
			c.inherit(source)
		}
	}
	return taken, stuck
}

// inherit gives c the record and the installed copy of source.
func (c *copies) inherit(source *copies) {
	c.from, c.installed, c.unreadable, c.adopted = source.path, source.installed, source.unreadable, source.adopted
	c.recorded, c.inTheWay, c.reversal = source.recorded, c.reversal, source.reversal
	c.recorded.Aliases = withAliases(c.path, source.recorded.Aliases, source.path)
}

// withAliases adds to the other names of the hook at name.
func withAliases(name string, aliases []text, more ...string) []text {
	aliases = slices.Clone(aliases)
	for _, alias := range more {
		aliases = append(aliases, text(alias))
	}
	slices.Sort(aliases)
	return slices.DeleteFunc(slices.Compact(aliases), func(alias text) bool { return string(alias) == name })
}

// recordNames adds to the hook's record what a later rename is recognised by:
// today's shipped copy, and the former names that a revert may bring back.
func (pl *planner) recordNames(h *hookPlan) {
	h.record.LastShipped = hooks.Sum{}
	if h.record.Sum != h.shipped.Sum {
		h.record.LastShipped = h.shipped.Sum
	}
	for _, former := range pl.tree.Hooks[h.path].RenamedFrom {
		if shippedCopy(pl.tree, former).Kind == Absent {
			h.record.Aliases = withAliases(h.path, h.record.Aliases, former)
		} else if h.action == Install && pl.store.state.records[former].live() {
			h.reason, h.warn = h.reason+"; no edit is carried over from "+former+", which is still shipped", true
		}
	}
}
