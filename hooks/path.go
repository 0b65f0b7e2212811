package hooks

import (
	"fmt"
	"path"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// The limits of a shipped tree.
const (
	MaxHooks = 100_000
	MaxSize  = 64 << 20 // of a hook, and of a manifest
	maxDepth = 16       // folders above a hook

	maxPathLength = 8192
	maxHostPaths  = 1000
)

// ManifestName is the manifest's place at the top of a shipped tree.
const ManifestName = "manifest.yaml"

var errTooMany = hint.Mark(ErrLimit, fmt.Errorf("there are more hooks than the limit of %d", MaxHooks))

// reserved reports whether a name at the top of a tree cannot be a hook's.
func reserved(name string) bool {
	return name == ManifestName || name == "."+ManifestName+".new" || name == ".git" || strings.HasPrefix(name, ".hook-sync")
}

// CheckPath returns an error unless name can be a hook's: relative, in its
// shortest form, and inside the hooks folder.
func CheckPath(name string) error {
	top, _, _ := strings.Cut(name, "/")
	switch {
	case len(name) > maxPathLength:
		return hint.Mark(ErrLimit, fmt.Errorf("the path %.80q is longer than the limit of %d bytes", name, maxPathLength))
	case path.IsAbs(name):
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is absolute", name))
	case strings.Contains("/"+name+"/", "/../"):
		return hint.Mark(ErrBadName, fmt.Errorf(`the path %q holds ".."`, name))
	case name == "." || path.Clean(name) != name || strings.ContainsRune(name, 0):
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is not of the form EVENT.d/NAME", name))
	case reserved(top):
		return hint.Mark(ErrBadName, fmt.Errorf("the path %q is reserved", name))
	case strings.Count(name, "/") > maxDepth:
		return errTooDeep(name)
	}
	return nil
}

func checkHostPaths(paths []string) error {
	if len(paths) > maxHostPaths {
		return hint.Mark(ErrLimit, fmt.Errorf("there are more hostPaths than the limit of %d", maxHostPaths))
	}
	for _, p := range paths {
		if !path.IsAbs(p) || len(p) > maxPathLength {
			return fmt.Errorf("hostPaths takes absolute paths, not %.200q", p)
		}
	}
	return nil
}

func errTooDeep(name string) error {
	return hint.Mark(ErrLimit, fmt.Errorf("%q is nested deeper than the limit of %d folders", name, maxDepth))
}
