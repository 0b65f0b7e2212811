// Package hookfile has the rules for one hook's file: which paths it may have, when
// it counts as renamed, and how its first line starts it.
package hookfile

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// The limits of a hook's path.
const (
	MaxDepth      = 16 // folders above a hook
	MaxPathLength = 8192
)

// MaxSize is the limit of a hook's size, and of a manifest's.
const MaxSize = 64 << 20

// ManifestName is the manifest's place at the top of a shipped tree.
const ManifestName = "manifest.yaml"

// ErrBadName means that a hook or an event cannot have that name.
var ErrBadName = errors.New("the name is not valid")

// Reserved reports whether a name at the top of a tree cannot be a hook's.
func Reserved(name string) bool {
	return name == ManifestName || name == "."+ManifestName+".new" || name == ".git" || strings.HasPrefix(name, ".hook-sync")
}

// CheckPath returns an error unless name can be a hook's: relative, in its
// shortest form, and inside the hooks folder.
func CheckPath(name string) error {
	top, _, _ := strings.Cut(name, "/")
	switch {
	case len(name) > MaxPathLength:
		return hint.Mark(files.ErrLimit, fmt.Errorf("the path %.80q is longer than the limit of %d bytes", name, MaxPathLength))
	case path.IsAbs(name):
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is absolute", name))
	case strings.Contains("/"+name+"/", "/../"):
		return hint.Mark(ErrBadName, fmt.Errorf(`the path %q holds ".."`, name))
	case name == "." || path.Clean(name) != name || strings.ContainsRune(name, 0):
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is not of the form EVENT.d/NAME", name))
	case Reserved(top):
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is reserved", name))
	case strings.Count(name, "/") > MaxDepth:
		return TooDeep(name)
	}
	return nil
}

// TooDeep is the error for a path that has more than MaxDepth folders.
func TooDeep(name string) error {
	return hint.Mark(files.ErrLimit, fmt.Errorf("%q is nested deeper than the limit of %d folders", name, MaxDepth))
}

// MatchRenames maps old names to new ones, wherever exactly one hook left and exactly
// one arrived with the same checksum.
func MatchRenames[Sum comparable](left, arrived map[string]Sum) map[string]string {
	renamedTo := map[string]string{}
	if len(left) == 0 {
		return renamedTo
	}
	group := func(sums map[string]Sum) map[Sum][]string {
		names := map[Sum][]string{}
		for name, sum := range sums {
			names[sum] = append(names[sum], name)
		}
		return names
	}
	targets := group(arrived)
	for sum, sources := range group(left) {
		if len(sources) == 1 && len(targets[sum]) == 1 {
			renamedTo[sources[0]] = targets[sum][0]
		}
	}
	return renamedTo
}
