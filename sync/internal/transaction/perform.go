package transaction

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/hook-sync/hook-sync/internal/files"
)

// asideSuffix names a slot's second file while an exchange is emulated.
const asideSuffix = ".aside"

// perform carries out the steps, durably. No step overwrites anything: what it
// replaces lands in its slot, where it is compared with what the plan saw.
func (t Transaction) perform(c Change) error {
	if len(c.Steps) == 0 {
		return nil
	}
	// Removals come first: a file may be in the way of a new folder.
	for _, st := range c.Steps {
		if st.removes() {
			if err := t.move(st.source(), st.slot()); err != nil {
				return fmt.Errorf("%q: %w", st.Path, files.Cause(Raced(err)))
			}
		}
	}
	for _, folder := range c.Folders {
		if err := t.Hooks.FS.Mkdir(folder, 0o755); err != nil {
			return Raced(err)
		}
	}
	if len(c.Folders) > 0 {
		// A hook must not move into a folder that a power cut could take away.
		if err := t.flushFolders(c); err != nil {
			return err
		}
	}
	for _, st := range c.Steps {
		if err := t.put(st); err != nil {
			return fmt.Errorf("%q: %w", st.Path, files.Cause(Raced(err)))
		}
	}
	if err := t.flushFolders(c); err != nil {
		return err
	}
	for _, st := range c.Steps {
		if !st.displaces() {
			continue
		}
		displaced, err := t.Hooks.inspectFor(st, st.slot())
		if err != nil {
			return err
		}
		if displaced != st.Before {
			return fmt.Errorf("%w: %q", ErrRaced, st.Path)
		}
	}
	return nil
}

func (t Transaction) put(st Step) error {
	if st.removes() {
		return nil
	}
	if st.moves() {
		if err := t.move(st.From, st.Path); err != nil {
			return err
		}
	}
	switch {
	case st.displaces():
		return t.exchange(st.slot(), st.Path)
	case st.replaces():
		return t.move(st.slot(), st.Path)
	}
	return nil
}

// inspectFor inspects one of a step's files. A failure to read says nothing
// about the file, so it is an error, unless the file is known to be unreadable.
func (d *Dir) inspectFor(st Step, name string) (Copy, error) {
	c, err := d.Inspect(name)
	_, tooLarge := errors.AsType[files.TooLargeError](err)
	if err == nil || tooLarge || st.Before.Kind == unreadable && errors.Is(err, fs.ErrPermission) {
		return c, nil
	}
	return c, fmt.Errorf("%q: %w", st.Path, err)
}

// flushFolders flushes those of the change's folders that exist.
func (t Transaction) flushFolders(c Change) error {
	var folders []string
	for _, folder := range c.changedFolders() {
		if kind, err := t.Hooks.typeOf(folder); err == nil && kind.IsDir() {
			folders = append(folders, folder)
		} else if err != nil && !files.Absent(err) {
			return err
		}
	}
	return files.Flush(t.Hooks.FS, folders...)
}

// move renames within the hooks folder, unless the new name is taken.
func (t Transaction) move(from, to string) error {
	fsys := t.Hooks.FS
	if err := fsys.Move(from, fsys, to, files.NoReplace); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := t.Hooks.checkFree(to); err != nil {
		return err
	}
	return fsys.Rename(from, to)
}

// checkFree returns fs.ErrExist if name is taken.
func (d *Dir) checkFree(name string) error {
	taken, err := d.Has(name)
	if taken {
		return fs.ErrExist
	}
	return err
}

// exchange swaps a slot's file with a hook. Where the filesystem cannot, a
// hard link keeps the hook's inode. An editor that renames a new file over the
// hook between the link and the rename then loses that file.
func (t Transaction) exchange(slot, name string) error {
	fsys := t.Hooks.FS
	if err := fsys.Move(slot, fsys, name, files.Exchange); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := fsys.Link(name, slot+asideSuffix); err != nil {
		return err
	}
	// Without this flush, a power cut could keep the rename and lose the link.
	if err := files.Flush(fsys, StagingFolder); err != nil {
		return err
	}
	if err := fsys.Rename(slot, name); err != nil {
		return err
	}
	return fsys.Rename(slot+asideSuffix, slot)
}
