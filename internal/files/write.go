package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Write creates name, which must not exist, with exactly the given
// attributes. The file is durable only after a Flush. A failure can leave
// part of it behind.
func Write(fsys FS, name string, content io.Reader, attrs Attrs) error {
	f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = copyAll(f, content); err == nil {
		err = attrs.apply(f)
	}
	return errors.Join(err, f.Close())
}

// Flush makes the named files' content and the named folders' entries durable.
// It never uses syncfs(2), which would wait for every other program's writes too,
// such as those of an image pull.
func Flush(fsys FS, names ...string) error {
	// Calls that run side by side share the filesystem's journal commits.
	var group errgroup.Group
	group.SetLimit(32)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		group.Go(func() error { return fsys.Sync(name) })
	}
	return group.Wait()
}

// Replace makes name hold data, durably and all at once. Callers must hold a
// lock, because they share one temporary name. With one name, a kill leaves at
// most one file behind, and the next call removes it.
func Replace(fsys FS, name string, data []byte, mode fs.FileMode) error {
	temp := path.Join(path.Dir(name), "."+path.Base(name)+".new")
	if err := fsys.RemoveAll(temp); err != nil {
		return err
	}
	err := Write(fsys, temp, bytes.NewReader(data), Attrs{Mode: mode})
	if err == nil {
		err = Flush(fsys, temp)
	}
	if err == nil {
		err = fsys.Rename(temp, name)
	}
	if err != nil {
		_ = fsys.Remove(temp)
		return err
	}
	return Flush(fsys, path.Dir(name))
}

// ReplaceFile is Replace for a path on the machine. It makes missing folders.
func ReplaceFile(file string, data []byte, mode fs.FileMode) error {
	fsys, err := Make(Open, filepath.Dir(file))
	if err == nil {
		defer fsys.Close()
		err = Replace(fsys, filepath.Base(file), data, mode)
	}
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", file, Cause(err))
	}
	return nil
}

// CreateEmpty makes an empty file on the machine, durably, unless something has
// that name already. It makes missing folders.
func CreateEmpty(file string, mode fs.FileMode) error {
	name := filepath.Base(file)
	fsys, err := Make(Open, filepath.Dir(file))
	if err == nil {
		defer fsys.Close()
		err = Write(fsys, name, bytes.NewReader(nil), Attrs{Mode: mode})
	}
	if err == nil {
		err = Flush(fsys, name, ".")
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot write %q: %w", file, Cause(err))
	}
	return nil
}

// Make opens dir, first creating it and its missing parents durably.
func Make(open Opener, dir string) (FS, error) {
	fsys, err := open(dir)
	if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir {
		return fsys, err
	}
	parent, err := Make(open, filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := parent.Mkdir(filepath.Base(dir), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := Flush(parent, "."); err != nil {
		return nil, err
	}
	return open(dir)
}
