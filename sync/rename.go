package sync

import (
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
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
			if r.live() {
				leftSums[f.path] = r.Sum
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
			for from, to := range hooks.Renames(leftSums, arrivedSums) {
				pair(from, to)
			}
		}
	}
	return sources
}

// takeOver gives f the record and the installed copy of source. A hook's other
// declared names are remembered too, for a revert to a revision that has one.
func (f *facts) takeOver(source *facts, declared []string) {
	f.from, f.installed, f.unreadable, f.adopted = source.path, source.installed, source.unreadable, source.adopted
	f.recorded = source.recorded
	f.recorded.Held = nil
	aliases := append(slices.Clone(source.recorded.Aliases), text(source.path))
	for _, name := range declared {
		aliases = append(aliases, text(name))
	}
	slices.Sort(aliases)
	f.recorded.Aliases = slices.DeleteFunc(slices.Compact(aliases), func(alias text) bool { return string(alias) == f.path })
}
