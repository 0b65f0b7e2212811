package hooks

import (
	"maps"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
)

// history is every copy of each hook that a package has shipped, and the renames.
type history struct {
	sums      map[string][]Sum
	renamedTo map[string]string
}

func (h history) addManifest(m *Manifest) {
	if m == nil {
		return
	}
	for name, hook := range m.Hooks {
		h.sums[name] = append(append(h.sums[name], hook.Sum), hook.Previous...)
		for _, former := range hook.RenamedFrom {
			h.renamedTo[former] = name
		}
	}
	for name, sums := range m.Retired {
		h.sums[name] = append(h.sums[name], sums...)
	}
}

func (h history) addRenames(before, after map[string]Hook) {
	only := func(in, notIn map[string]Hook) map[string]Sum {
		sums := map[string]Sum{}
		for name, hook := range in {
			if _, ok := notIn[name]; !ok {
				sums[name] = hook.Sum
			}
		}
		return sums
	}
	maps.Copy(h.renamedTo, files.MatchRenames(only(before, after), only(after, before)))
}

// currentName follows the renames of a hook, and returns the name that it has
// in the shipped tree. It returns false for a retired hook.
func (h history) currentName(name string, hooks map[string]Hook) (string, bool) {
	for range len(h.renamedTo) + 1 {
		if _, shipped := hooks[name]; shipped {
			return name, true
		}
		name = h.renamedTo[name]
	}
	return "", false
}

// describe adds the history to a manifest that has only the current checksums.
func (h history) describe(m Manifest) Manifest {
	names := slices.AppendSeq(slices.Collect(maps.Keys(h.sums)), maps.Keys(h.renamedTo))
	slices.Sort(names)
	m.Retired = map[string][]Sum{}
	for _, name := range slices.Compact(names) {
		current, shipped := h.currentName(name, m.Hooks)
		if !shipped {
			if sums := h.retiredCopies(name); len(sums) > 0 {
				m.Retired[name] = sortedSet(sums)
			}
			continue
		}
		hook := m.Hooks[current]
		hook.Previous = slices.DeleteFunc(sortedSet(append(hook.Previous, h.sums[name]...)), func(s Sum) bool { return s == hook.Sum })
		if current != name {
			hook.RenamedFrom = append(hook.RenamedFrom, name)
		}
		m.Hooks[current] = hook
	}
	return m
}

// retiredCopies returns the shipped copies of a retired hook. A manifest lists
// the copies of a renamed hook under its new name, so this follows the renames.
func (h history) retiredCopies(name string) []Sum {
	for range len(h.renamedTo) {
		if len(h.sums[name]) > 0 {
			break
		}
		name = h.renamedTo[name]
	}
	return slices.Clone(h.sums[name])
}
