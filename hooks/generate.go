package hooks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// GenerateOptions says where a package's past is to be found.
type GenerateOptions struct {
	// Version replaces the version of the tree's present manifest.
	Version string
	// Git reads the history of the repository that the tree lies in.
	Git bool
	// Previous lists older trees, the oldest first.
	Previous []string
}

// Generate returns the manifest for the tree in dir. It writes nothing. What
// the tree's present manifest lists is kept, as part of the past.
func Generate(ctx context.Context, dir string, opts GenerateOptions) (Manifest, error) {
	m, err := generate(ctx, dir, opts)
	if err != nil {
		return Manifest{}, fmt.Errorf("cannot describe %q: %w", dir, err)
	}
	return m, nil
}

func generate(ctx context.Context, dir string, opts GenerateOptions) (Manifest, error) {
	now, present, err := readUnchecked(dir)
	switch {
	case err != nil:
		return Manifest{}, err
	case len(now.Odd) > 0:
		return Manifest{}, hint.With(fmt.Errorf("%q is neither a file nor a link to one in the tree", now.Odd[0]), "remove it, or put a file in its place")
	}
	p := past{sums: map[string][]Sum{}, renamedTo: map[string]string{}}
	if opts.Git {
		if err := p.addGit(ctx, dir); err != nil {
			return Manifest{}, err
		}
	}
	var last map[string]Hook
	for _, older := range opts.Previous {
		t, m, err := readUnchecked(older)
		if err == nil && m == nil && !t.hasHook() {
			err = errNoHook
		}
		if err != nil {
			return Manifest{}, fmt.Errorf("older tree %q: %w", older, err)
		}
		p.addManifest(m)
		p.addManifest(&t.Manifest)
		p.addRenames(last, t.Hooks)
		last = t.Hooks
	}
	p.addRenames(last, now.Hooks)
	now.Version = opts.Version
	if present != nil {
		p.addManifest(present)
		p.addRenames(present.Hooks, now.Hooks)
		now.Version = cmp.Or(opts.Version, present.Version)
	}
	return p.describe(now.Manifest), nil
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

// past is everything that a package has shipped.
type past struct {
	sums      map[string][]Sum
	renamedTo map[string]string
}

func (p past) addManifest(m *Manifest) {
	if m == nil {
		return
	}
	for name, hook := range m.Hooks {
		p.sums[name] = append(append(p.sums[name], hook.Sum), hook.Previous...)
		for _, former := range hook.RenamedFrom {
			p.renamedTo[former] = name
		}
	}
	for name, sums := range m.Retired {
		p.sums[name] = append(p.sums[name], sums...)
	}
}

func (p past) addRenames(before, after map[string]Hook) {
	only := func(in, notIn map[string]Hook) map[string]Sum {
		sums := map[string]Sum{}
		for name, hook := range in {
			if _, ok := notIn[name]; !ok {
				sums[name] = hook.Sum
			}
		}
		return sums
	}
	maps.Copy(p.renamedTo, files.MatchRenames(only(before, after), only(after, before)))
}

// heir follows renames to the hook of now that name has become.
func (p past) heir(name string, now map[string]Hook) (string, bool) {
	for range len(p.renamedTo) + 1 {
		if _, shipped := now[name]; shipped {
			return name, true
		}
		if name = p.renamedTo[name]; name == "" {
			break
		}
	}
	return "", false
}

// describe adds the past to a manifest that has only today's checksums.
func (p past) describe(m Manifest) Manifest {
	names := slices.AppendSeq(slices.Collect(maps.Keys(p.sums)), maps.Keys(p.renamedTo))
	slices.Sort(names)
	m.Retired = map[string][]Sum{}
	for _, name := range slices.Compact(names) {
		heir, lives := p.heir(name, m.Hooks)
		if !lives {
			if sums := p.inherited(name); len(sums) > 0 {
				m.Retired[name] = sortedSet(sums)
			}
			continue
		}
		hook := m.Hooks[heir]
		hook.Previous = slices.DeleteFunc(sortedSet(append(hook.Previous, p.sums[name]...)), func(s Sum) bool { return s == hook.Sum })
		if heir != name {
			hook.RenamedFrom = append(hook.RenamedFrom, name)
		}
		m.Hooks[heir] = hook
	}
	return m
}

// inherited returns the copies of a retired name. A manifest keeps those of a
// former name with the hook that it became, so they are looked for there.
func (p past) inherited(name string) []Sum {
	for range len(p.renamedTo) {
		if len(p.sums[name]) > 0 {
			break
		}
		name = p.renamedTo[name]
	}
	return slices.Clone(p.sums[name])
}
