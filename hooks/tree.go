package hooks

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// The limits of a shipped tree.
const (
	maxHooks     = 100_000
	maxHostPaths = 1000
)

var errTooMany = hint.Mark(ErrLimit, fmt.Errorf("there are more hooks than the limit of %d", maxHooks))

// Tree is a package's shipped hooks, checked against their manifest. A link to
// a file of the same tree is shipped as a copy of that file. What a package
// manager has left there, such as "10-x.dpkg-new", is no part of it.
type Tree struct {
	// Manifest is the tree's manifest. If it has none, this holds only its checksums.
	Manifest
	// HasManifest reports whether the tree has a manifest file.
	HasManifest bool
	// Dir is the folder that the tree was opened from; "" for Load.
	Dir string
	// Odd lists what cannot be shipped: FIFOs, sockets, devices, and links that
	// lead to no file of the tree.
	Odd []string

	fsys  afero.Fs
	modes map[string]fs.FileMode
}

// Open reads the tree in dir, which the caller closes. It returns an error for
// a broken package: a tree that is missing, is over a limit, disagrees with its
// manifest (a MismatchError), or has neither a hook nor a manifest.
func Open(dir string) (*Tree, error) {
	t, err := openWith(dir, func(fsys afero.Fs) (*Tree, error) { return load(fsys, true) })
	if err != nil {
		advice := "reinstall the package, or name the right folder with --defaults"
		if _, ok := errors.AsType[MismatchError](err); ok {
			advice = "reinstall the package; if you build it, write its manifest again after the last change to a hook"
		}
		return nil, hint.With(fmt.Errorf("cannot use the shipped hooks in %q: %w", dir, err), "%s", advice)
	}
	return t, nil
}

// Load reads a tree that has no modes, such as an embed.FS. The execute bits
// come from its manifest. With no manifest, each file that begins as a script or
// a program does is executable.
func Load(fsys fs.FS) (*Tree, error) {
	t, err := load(afero.FromIOFS{FS: fsys}, false)
	if err != nil {
		return nil, fmt.Errorf("cannot use the embedded hooks: %w", err)
	}
	return t, nil
}

func openWith(dir string, read func(afero.Fs) (*Tree, error)) (*Tree, error) {
	fsys, err := files.Open(dir)
	if err != nil {
		return nil, files.Cause(err)
	}
	t, err := read(fsys)
	if err != nil {
		return nil, errors.Join(err, fsys.Close())
	}
	t.Dir = dir
	return t, nil
}

func load(fsys afero.Fs, hasModes bool) (*Tree, error) {
	t, m, err := loadUnchecked(fsys)
	if err == nil && m == nil && !hasModes {
		err = t.findPrograms()
	}
	switch {
	case err != nil:
		return nil, err
	case m == nil && !t.hasHook():
		return nil, ErrNoHooks
	case m == nil:
		return t, nil
	}
	if mismatches := m.compare(t.Hooks, hasModes); len(mismatches) > 0 {
		return nil, mismatches
	}
	t.Manifest, t.HasManifest = *m, true
	if !hasModes {
		t.modes = nil
	}
	return t, nil
}

// findPrograms sets the execute bits that an embed.FS cannot hold. A file that
// someone may write has a real mode, which stands.
func (t *Tree) findPrograms() error {
	for name, hook := range t.Hooks {
		if t.modes[name]&0o333 != 0 {
			continue
		}
		content, err := files.ReadFile(t.fsys, name, hookfile.MaxSize)
		if err != nil {
			return err
		}
		hook.Executable = bytes.HasPrefix(content, []byte("#!")) || bytes.HasPrefix(content, []byte("\x7fELF"))
		t.Hooks[name] = hook
	}
	return nil
}

// hasHook reports whether the tree holds more than a README or a .gitkeep. One
// that does not has lost its hooks, and a sync would remove the installed ones.
func (t *Tree) hasHook() bool {
	for name, hook := range t.Hooks {
		folder, base := path.Split(name)
		stem, _, _ := strings.Cut(strings.ToUpper(base), ".")
		isDocument := folder == "" && !hook.Executable && slices.Contains([]string{"README", "LICENSE", "LICENCE", "COPYING", "NOTICE", "CHANGELOG"}, stem)
		if base[0] != '.' && !isDocument {
			return true
		}
	}
	return false
}

// loadUnchecked returns the tree as it is, and its manifest if it has one.
func loadUnchecked(fsys afero.Fs) (*Tree, *Manifest, error) {
	// Parsing a long manifest takes as long as hashing its hooks, so both run at once.
	manifest := sync.OnceValues(func() (*Manifest, error) { return readManifest(fsys) })
	go func() { _, _ = manifest() }()
	s, scanErr := scanTree(fsys, manifest)
	m, err := manifest()
	if err := cmp.Or(err, scanErr); err != nil {
		return nil, nil, err
	}
	t := &Tree{
		Manifest: Manifest{Schema: manifestSchema, Hooks: make(map[string]Hook, len(s.files))},
		Odd:      slices.Sorted(slices.Values(s.odd)),
		fsys:     fsys,
		modes:    make(map[string]fs.FileMode, len(s.files)),
	}
	for i, name := range s.files {
		t.Hooks[name], t.modes[name] = Hook{Sum: s.found[i].Sum, Executable: s.found[i].Mode&0o100 != 0}, s.found[i].Mode
	}
	return t, m, nil
}

// Close releases the tree's folder.
func (t *Tree) Close() error {
	if c, ok := t.fsys.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

// Content opens a shipped hook for reading.
func (t *Tree) Content(name string) (io.ReadCloser, error) { return t.fsys.Open(name) }

// Mode returns the permissions to install a hook with, without the execute
// bits. Only its owner may write it, and whoever may read it in the package may
// read it.
func (t *Tree) Mode(name string) fs.FileMode {
	return cmp.Or(t.modes[name], 0o644)&0o044 | 0o600
}

// Digest returns one checksum over every hook's name, content and execute bit.
func (t *Tree) Digest() Sum {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(t.Hooks)) {
		hook := t.Hooks[name]
		fmt.Fprintf(hash, "%s %t %s\x00", hook.Sum, hook.Executable, name)
	}
	return Sum(hash.Sum(nil))
}
