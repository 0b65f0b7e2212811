package hooks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// GenerateOptions says where to find the hooks that a package shipped before.
type GenerateOptions struct {
	// Version replaces the version of the tree's existing manifest.
	Version string
	// HostPaths, unless it is nil, replaces those of the existing manifest.
	HostPaths []string
	// Git reads the history of the repository that the tree lies in.
	Git bool
	// Previous lists older trees, the oldest first.
	Previous []string
}

// Generate returns the manifest for the tree in dir. It writes nothing. What
// the tree's existing manifest lists is kept, as shipped before.
func Generate(ctx context.Context, dir string, opts GenerateOptions) (Manifest, error) {
	m, err := generate(ctx, dir, opts)
	if err != nil {
		return Manifest{}, fmt.Errorf("cannot describe %q: %w", dir, err)
	}
	return m, nil
}

func generate(ctx context.Context, dir string, opts GenerateOptions) (Manifest, error) {
	tree, existing, err := readUnchecked(dir)
	switch {
	case err != nil:
		return Manifest{}, err
	case len(tree.Odd) > 0:
		return Manifest{}, hint.With(fmt.Errorf("%q is neither a file nor a link to one in the tree", tree.Odd[0]), "remove it, or put a file in its place")
	}
	h := history{sums: map[string][]Sum{}, renamedTo: map[string]string{}}
	if opts.Git {
		if err := h.addGit(ctx, dir); err != nil {
			return Manifest{}, err
		}
	}
	var last map[string]Hook
	for _, older := range opts.Previous {
		t, m, err := readUnchecked(older)
		if err == nil && m == nil && !t.hasHook() {
			err = ErrNoHooks
		}
		if err != nil {
			return Manifest{}, fmt.Errorf("older tree %q: %w", older, err)
		}
		h.addManifest(m)
		h.addManifest(&t.Manifest)
		h.addRenames(last, t.Hooks)
		last = t.Hooks
	}
	h.addRenames(last, tree.Hooks)
	tree.Version = opts.Version
	if existing != nil {
		h.addManifest(existing)
		h.addRenames(existing.Hooks, tree.Hooks)
		tree.Version = cmp.Or(opts.Version, existing.Version)
		tree.HostPaths = existing.HostPaths
	}
	if opts.HostPaths != nil {
		tree.HostPaths = opts.HostPaths
	}
	if err := checkHostPaths(tree.HostPaths); err != nil {
		return Manifest{}, err
	}
	return h.describe(tree.Manifest), nil
}

func readUnchecked(dir string) (t *Tree, m *Manifest, err error) {
	t, err = openWith(dir, func(fsys afero.Fs) (t *Tree, err error) {
		t, m, err = loadUnchecked(fsys)
		return t, err
	})
	if err != nil {
		return nil, nil, err
	}
	return t, m, t.Close()
}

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
	maps.Copy(h.renamedTo, hookfile.MatchRenames(only(before, after), only(after, before)))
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
