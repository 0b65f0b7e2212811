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
	"golang.org/x/sys/unix"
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

// Clone copies a file, a link or a whole folder, with the files' attributes,
// and returns the names to Flush. FIFOs, sockets and devices hold no content,
// and are left out.
func Clone(from FS, name string, to FS, toName string) (written []string, err error) {
	kind, err := from.Type(name)
	switch {
	case err != nil:
		return nil, err
	case kind.IsRegular():
		return []string{toName}, cloneFile(from, name, to, toName)
	case kind == fs.ModeSymlink:
		target, err := from.ReadlinkIfPossible(name)
		if err != nil {
			return nil, err
		}
		return nil, to.Symlink(target, toName)
	case !kind.IsDir():
		return nil, nil
	}
	info, err := from.Stat(name)
	if err != nil {
		return nil, err
	}
	if err := to.Mkdir(toName, info.Mode().Perm()|0o700); err != nil {
		return nil, err
	}
	children, err := Names(from, name)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		below, err := Clone(from, path.Join(name, child), to, path.Join(toName, child))
		if err != nil {
			return nil, err
		}
		written = append(written, below...)
	}
	return append(written, toName), nil
}

func cloneFile(from FS, name string, to FS, toName string) error {
	attrs, err := ReadAttrs(from, name)
	if err != nil {
		return err
	}
	f, err := from.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return Write(to, toName, f, attrs)
}
