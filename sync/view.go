package sync

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// view is the hooks folder. A dry run moves files in the view alone, so that it
// plans on what the real run would find after taking a change back.
type view struct {
	fs files.FS // nil if the folder does not exist
	// moved maps a name to where its file really is, or to "" for nowhere.
	moved map[string]string
}

// locate returns where name's file really is, or "".
func (v view) locate(name string) string {
	if v.fs == nil {
		return ""
	}
	for at := name; len(v.moved) > 0 && at != "."; at = path.Dir(at) {
		if to, moved := v.moved[at]; moved && to == "" {
			return ""
		} else if moved {
			return to + name[len(at):]
		}
	}
	return name
}

func (v view) inspect(name string) (Copy, error) {
	if name = v.locate(name); name == "" {
		return Copy{}, nil
	}
	return inspect(v.fs, name)
}

// inspectAll fills in the installed copies.
func (v view) inspectAll(all []*facts) {
	present, names := make([]*facts, 0, len(all)), make([]string, 0, len(all))
	for _, f := range all {
		if name := v.locate(f.path); name != "" {
			present, names = append(present, f), append(names, name)
		}
	}
	for i, probed := range files.Probe(v.fs, names, hooks.MaxSize) {
		present[i].installed, present[i].unreadable = copyOf(probed)
	}
}

// typeOf reports fs.ErrNotExist for a name that is absent from the view.
func (v view) typeOf(name string) (fs.FileMode, error) {
	if name = v.locate(name); name == "" {
		return 0, fs.ErrNotExist
	}
	return v.fs.Type(name)
}

// has reports whether anything stands at name.
func (v view) has(name string) (bool, error) {
	_, err := v.typeOf(name)
	if files.Absent(err) {
		return false, nil
	}
	return err == nil, err
}

// move renames in the view alone, and fails where rename(2) would.
func (v view) move(from, to string) error {
	if _, err := v.typeOf(from); err != nil {
		return err
	}
	if kind, err := v.typeOf(path.Dir(to)); err != nil || !kind.IsDir() {
		return cmp.Or(err, error(syscall.ENOTDIR))
	}
	v.moved[to], v.moved[from] = v.locate(from), ""
	return nil
}

// onlyHolds reports whether nothing but folders, and the names in going, lies
// at or below name.
func (v view) onlyHolds(name string, going map[string]bool) bool {
	kind, err := v.typeOf(name)
	switch {
	case going[name] || name == stagingFolder || errors.Is(err, fs.ErrNotExist):
		return true
	case err != nil || !kind.IsDir():
		return false
	}
	children, err := files.Names(v.fs, v.locate(name))
	return err == nil && !slices.ContainsFunc(children, func(child string) bool {
		return !v.onlyHolds(path.Join(name, child), going)
	})
}

// frozen says why name cannot be replaced, created or removed, or returns nil.
func (v view) frozen(name string) error {
	if kind, err := v.typeOf(name); err == nil && !kind.IsDir() {
		if err := v.fs.Frozen(v.locate(name)); err != nil {
			return err
		}
	}
	nearest := true
	for _, folder := range slices.Backward(foldersAbove(name)) {
		if kind, err := v.typeOf(folder); err != nil || !kind.IsDir() {
			continue
		}
		// A rename cannot cross a mount point, however far above it is. A folder
		// that is as frozen as the whole tree is an error, and no hook's fault.
		err := v.fs.Frozen(v.locate(folder))
		if errors.Is(err, files.ErrMountPoint) || nearest && err != nil && v.fs.Frozen(".") == nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
		nearest = false
	}
	return nil
}

// foldersAbove returns "a" and "a/b" for "a/b/c".
func foldersAbove(name string) []string {
	folders := make([]string, 0, strings.Count(name, "/"))
	for i := range len(name) {
		if name[i] == '/' {
			folders = append(folders, name[:i])
		}
	}
	return folders
}
