package transaction

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
)

// Dir reads the hooks folder. After Preview it shows the folder as a recovery
// would leave it, so that a dry run plans on what the real run would find.
type Dir struct {
	Path string
	// FS is nil if the folder does not exist.
	FS files.FS
	// moved maps a name to where its file really is, or to "" for nowhere.
	moved map[string]string
}

// Moved lists the names whose files a recovery would move.
func (d *Dir) Moved() iter.Seq[string] { return maps.Keys(d.moved) }

// Locate returns where name's file really is, or "" if there is none.
func (d *Dir) Locate(name string) string {
	if d.FS == nil {
		return ""
	}
	for at := name; len(d.moved) > 0 && at != "."; at = path.Dir(at) {
		if to, moved := d.moved[at]; moved && to == "" {
			return ""
		} else if moved {
			return to + name[len(at):]
		}
	}
	return name
}

// Inspect describes the file at name.
func (d *Dir) Inspect(name string) (Copy, error) {
	name = d.Locate(name)
	if name == "" {
		return Copy{}, nil
	}
	return Inspect(d.FS, name)
}

func (d *Dir) typeOf(name string) (fs.FileMode, error) {
	name = d.Locate(name)
	if name == "" {
		return 0, fs.ErrNotExist
	}
	return d.FS.Type(name)
}

// Has reports whether anything stands at name.
func (d *Dir) Has(name string) (bool, error) {
	_, err := d.typeOf(name)
	if files.Absent(err) {
		return false, nil
	}
	return err == nil, err
}

// ContainsOnly reports whether nothing but folders, and the allowed names, lies
// at or below name.
func (d *Dir) ContainsOnly(name string, allowed map[string]bool) bool {
	kind, err := d.typeOf(name)
	switch {
	case allowed[name] || name == StagingFolder || errors.Is(err, fs.ErrNotExist):
		return true
	case err != nil || !kind.IsDir():
		return false
	}
	children, err := files.Names(d.FS, d.Locate(name))
	return err == nil && !slices.ContainsFunc(children, func(child string) bool {
		return !d.ContainsOnly(path.Join(name, child), allowed)
	})
}

// CheckWritable says why name cannot be replaced, created or removed, or returns nil.
func (d *Dir) CheckWritable(name string) error {
	if kind, err := d.typeOf(name); err == nil && !kind.IsDir() {
		if err := d.FS.CheckRename(d.Locate(name)); err != nil {
			return err
		}
	}
	nearest := true
	for _, folder := range slices.Backward(FoldersAbove(name)) {
		if kind, err := d.typeOf(folder); err != nil || !kind.IsDir() {
			continue
		}
		// A rename cannot cross a mount point, however far above the hook it is.
		// Other obstacles count only in the nearest folder. If the whole hooks
		// folder is not writable, no single hook is to blame, and the change fails.
		err := d.FS.CheckRename(d.Locate(folder))
		if errors.Is(err, files.ErrMountPoint) || nearest && err != nil && d.FS.CheckRename(".") == nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
		nearest = false
	}
	return nil
}

// FoldersAbove returns "a" and "a/b" for "a/b/c".
func FoldersAbove(name string) []string {
	folders := make([]string, 0, strings.Count(name, "/"))
	for i := range len(name) {
		if name[i] == '/' {
			folders = append(folders, name[:i])
		}
	}
	return folders
}
