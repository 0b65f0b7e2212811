package hooks

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spf13/afero"
	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/strictyaml"
)

const manifestSchema = 1

// Manifest describes a shipped tree, and what the package shipped before.
type Manifest struct {
	Schema int `yaml:"schema"`
	// Version labels reports. Checksums alone decide what changed.
	Version string `yaml:"version,omitempty"`
	// HostPaths lists the package's folders and files that pods mount. After an
	// upgrade, those pods are restarted.
	HostPaths []string        `yaml:"hostPaths,omitempty"`
	Hooks     map[string]Hook `yaml:"hooks"`
	// Retired holds every shipped copy of the hooks that the package has dropped.
	Retired map[string][]Sum `yaml:"retired,omitempty"`
}

// Hook is a shipped hook.
type Hook struct {
	Sum Sum `yaml:"sha256"`
	// Executable is the owner's execute bit.
	Executable bool `yaml:"executable"`
	// Previous holds the copies that were shipped before, under any name.
	Previous    []Sum    `yaml:"previous,omitempty"`
	RenamedFrom []string `yaml:"renamedFrom,omitempty"`
}

// ParseManifest decodes and checks a manifest.
func ParseManifest(data []byte) (Manifest, error) {
	m, err := parseManifest(data)
	switch {
	case m.Schema > manifestSchema: // Its other keys may be unknown to us, and that is no fault.
		return m, hint.Mark(ErrNewerManifest, fmt.Errorf("it has schema %d; this release knows %d", m.Schema, manifestSchema))
	case errors.Is(err, ErrLimit):
		return m, err
	}
	return m, hint.Mark(ErrBadManifest, err)
}

func parseManifest(data []byte) (Manifest, error) {
	// The hooks are counted in the text, because parsing too many would take
	// hundreds of MiB. A hook has at most five keys. Any others are retired hooks.
	shipped := bytes.Count(data, []byte("sha256:")) + bytes.Count(data, []byte(`sha256":`))
	if shipped > maxHooks || bytes.Count(data, []byte(":"))-5*shipped > maxHooks+5+maxHostPaths {
		return Manifest{}, errTooMany
	}
	var file struct {
		Schema    int                   `yaml:"schema"`
		Version   string                `yaml:"version"`
		HostPaths []string              `yaml:"hostPaths"`
		Hooks     strictyaml.Map[Hook]  `yaml:"hooks"`
		Retired   strictyaml.Map[[]Sum] `yaml:"retired"`
	}
	if err := strictyaml.Decode(data, &file); err != nil {
		return Manifest{Schema: file.Schema}, err
	}
	m := Manifest{Schema: file.Schema, Version: file.Version, HostPaths: file.HostPaths, Hooks: file.Hooks, Retired: file.Retired}
	return m, m.check()
}

func (m Manifest) check() error {
	switch {
	case m.Schema == 0:
		return fmt.Errorf(`it lacks the line "schema: %d"`, manifestSchema)
	case m.Schema != manifestSchema:
		return fmt.Errorf("it has schema %d; this release knows %d", m.Schema, manifestSchema)
	case len(m.Hooks) > maxHooks || len(m.Retired) > maxHooks:
		return errTooMany
	}
	if err := checkHostPaths(m.HostPaths); err != nil {
		return err
	}
	renamedTo := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(m.Hooks)) {
		if err := hookfile.CheckPath(name); err != nil {
			return err
		}
		if m.Hooks[name].Sum == (Sum{}) {
			return fmt.Errorf("%q has no sha256", name)
		}
		for _, former := range m.Hooks[name].RenamedFrom {
			if err := hookfile.CheckPath(former); err != nil {
				return err
			}
			if other, claimed := renamedTo[former]; claimed && other != name {
				return fmt.Errorf("both %q and %q are renamed from %q", other, name, former)
			}
			renamedTo[former] = name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Retired)) {
		if _, shipped := m.Hooks[name]; shipped {
			return fmt.Errorf("%q is both shipped and retired", name)
		}
		if err := hookfile.CheckPath(name); err != nil {
			return err
		}
	}
	return nil
}

// Encode returns the manifest as YAML. Equal manifests give equal bytes.
func (m Manifest) Encode() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(m), encoder.Close())
	return text.Bytes(), err
}

// readManifest returns nil for a tree that has none.
func readManifest(fsys afero.Fs) (*Manifest, error) {
	if _, err := files.Lstat(fsys, hookfile.ManifestName); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	data, err := files.ReadFile(fsys, hookfile.ManifestName, hookfile.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", hookfile.ManifestName, files.Cause(err))
	}
	m, err := ParseManifest(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", hookfile.ManifestName, err)
	}
	return &m, nil
}

func checkHostPaths(paths []string) error {
	if len(paths) > maxHostPaths {
		return hint.Mark(ErrLimit, fmt.Errorf("there are more hostPaths than the limit of %d", maxHostPaths))
	}
	for _, p := range paths {
		if !path.IsAbs(p) || len(p) > hookfile.MaxPathLength {
			return fmt.Errorf("hostPaths takes absolute paths, not %.200q", p)
		}
	}
	return nil
}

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
	text := fmt.Sprintf("%s disagrees with the tree: %q: %s", hookfile.ManifestName, e[0].Path, e[0].Reason)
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
