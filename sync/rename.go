package sync

import (
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// findRenames pairs hooks that are no longer shipped with the ones that they
// have become: as the manifest declares, as an earlier rename recorded, or by
// checksum. It maps each new path to the facts of the old one.
func findRenames(all []*facts, manifest map[string]hooks.Hook) map[string]*facts {
	leaving, arriving := map[string]*facts{}, map[string]*facts{}
	leftSums, arrivedSums := map[string]hooks.Sum{}, map[string]hooks.Sum{}
	for _, f := range all {
		switch r := f.recorded; {
		case f.shipped.Kind == Absent && r.Fate != renamed && (r.exists() || f.installed.Kind != Absent):
			leaving[f.path] = f
			if sum, ok := r.lastShipped(); ok {
				leftSums[f.path] = sum
			}
		case f.shipped.Kind == File && !r.live() && !r.heldAt(f.shipped):
			arriving[f.path], arrivedSums[f.path] = f, f.shipped.Sum
		}
	}
	if len(leaving) == 0 {
		return nil
	}
	sources := map[string]*facts{}
	pair := func(from, to string) {
		source, target := leaving[from], arriving[to]
		// A name with a tombstone of its own goes by that, unless a live hook takes it.
		if source == nil || target == nil || !source.recorded.live() && target.recorded.exists() && target.recorded.Fate != renamed {
			return
		}
		sources[to] = source
		delete(leaving, from)
		delete(arriving, to)
	}
	// Of several former names, one with a live record is the latest.
	for _, live := range []bool{true, false} {
		for _, f := range all {
			for _, former := range manifest[f.path].RenamedFrom {
				if source := leaving[former]; source != nil && source.recorded.live() == live {
					pair(former, f.path)
				}
			}
			if f.recorded.live() == live {
				for _, alias := range slices.Backward(f.recorded.Aliases) {
					pair(f.path, string(alias))
				}
			}
		}
		if live {
			for from, to := range files.MatchRenames(leftSums, arrivedSums) {
				pair(from, to)
			}
		}
	}
	return sources
}

// takeOver gives f the record and the installed copy of source.
func (f *facts) takeOver(source *facts) {
	f.from, f.installed, f.unreadable, f.adopted = source.path, source.installed, source.unreadable, source.adopted
	f.recorded = source.recorded
	f.recorded.Aliases = withAliases(f.path, source.recorded.Aliases, source.path)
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

// remember notes in the verdict's record what a later rename is recognised by:
// today's shipped copy, and the former names that a revert may bring back.
func (s *session) remember(j *judged) {
	if j.record.Unsettled = (hooks.Sum{}); j.record.Sum != j.shipped.Sum {
		j.record.Unsettled = j.shipped.Sum
	}
	for _, former := range s.Shipped.Hooks[j.path].RenamedFrom {
		if s.shipped(former).Kind == Absent {
			j.record.Aliases = withAliases(j.path, j.record.Aliases, former)
		} else if j.action == Install && s.state.records[former].live() {
			j.reason, j.warn = j.reason+"; nothing follows from "+former+", which is still shipped", true
		}
	}
}
