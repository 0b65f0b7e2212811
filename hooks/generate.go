package hooks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/hint"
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
