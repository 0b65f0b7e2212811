package hooks

import (
	"fmt"
	"slices"
	"strings"
)

// Mismatch is one way in which a manifest disagrees with its tree.
type Mismatch struct {
	Path   string
	Reason string
}

// MismatchError lists, by path, how a manifest disagrees with its tree.
type MismatchError []Mismatch

// Unwrap makes errors.Is find ErrMismatch.
func (MismatchError) Unwrap() error { return ErrMismatch }

func (e MismatchError) Error() string {
	text := fmt.Sprintf("%s disagrees with the tree: %q: %s", ManifestName, e[0].Path, e[0].Reason)
	if len(e) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(e)-1)
	}
	return text
}

// compare lists the differences between the manifest's hooks and found.
func (m Manifest) compare(found map[string]Hook, hasModes bool) MismatchError {
	var mismatches MismatchError
	add := func(name, reason string) { mismatches = append(mismatches, Mismatch{name, reason}) }
	for name, listed := range m.Hooks {
		switch hook, ok := found[name]; {
		case !ok:
			add(name, "listed, but missing from the tree")
		case hook.Sum != listed.Sum:
			add(name, "its checksum differs")
		case hasModes && hook.Executable != listed.Executable:
			add(name, fmt.Sprintf(`its execute bit differs; it needs "executable: %t"`, hook.Executable))
		}
	}
	for name := range found {
		if _, ok := m.Hooks[name]; !ok {
			add(name, "in the tree, but not listed")
		}
	}
	slices.SortFunc(mismatches, func(a, b Mismatch) int { return strings.Compare(a.Path, b.Path) })
	return mismatches
}
