package sync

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
func (s *session) perform(c *change) error {
	// Removals come first: a file may be in the way of a new folder.
	for _, st := range c.Steps {
		if st.removes() {
			if err := s.move(string(st.source()), st.slot()); err != nil {
				return fmt.Errorf("%q: %w", st.Path, files.Cause(raced(err)))
			}
		}
	}
	for _, folder := range c.Folders {
		if err := s.view.fs.Mkdir(string(folder), 0o755); err != nil {
			return raced(err)
		}
	}
	if len(c.Folders) > 0 {
		// A hook must not move into a folder that a power cut could take away.
		if err := s.flushFolders(c); err != nil {
			return err
		}
	}
	for _, st := range c.Steps {
		if err := s.put(&st); err != nil {
			return fmt.Errorf("%q: %w", st.Path, files.Cause(raced(err)))
		}
	}
	if err := s.flushFolders(c); err != nil {
		return err
	}
	return files.Each(len(c.Steps), func(i int) error {
		st := &c.Steps[i]
		if !st.displaces() {
			return nil
		}
		displaced, err := s.look(st, st.slot())
		if err == nil && displaced != st.Before {
			err = fmt.Errorf("%w: %q", errRaced, st.Path)
		}
		return err
	})
}

func (s *session) put(st *step) error {
	if st.removes() {
		return nil
	}
	if st.moves() {
		if err := s.move(string(st.From), string(st.Path)); err != nil {
			return err
		}
	}
	switch {
	case st.displaces():
		return s.exchange(st.slot(), string(st.Path))
	case st.replaces():
		return s.move(st.slot(), string(st.Path))
	}
	return nil
}

// look inspects a file of a step. A failure to read is an error and no
// finding, unless the file is known to be unreadable.
func (s *session) look(st *step, name string) (Copy, error) {
	c, err := s.view.inspect(name)
	_, tooLarge := errors.AsType[files.TooLargeError](err)
	if err == nil || tooLarge || st.Before.Kind == Unreadable && errors.Is(err, fs.ErrPermission) {
		return c, nil
	}
	return c, fmt.Errorf("%q: %w", st.Path, err)
}

// flushFolders flushes those of the change's folders that exist.
func (s *session) flushFolders(c *change) error {
	var folders []string
	for _, folder := range c.touched() {
		if kind, err := s.view.typeOf(folder); err == nil && kind.IsDir() {
			folders = append(folders, folder)
		} else if err != nil && !files.Absent(err) {
			return err
		}
	}
	return s.view.fs.Flush(folders...)
}

// move renames within the hooks folder, unless the new name is taken.
func (s *session) move(from, to string) error {
	err := errors.ErrUnsupported
	if !s.DryRun {
		err = s.view.fs.Move(from, s.view.fs, to, files.NoReplace)
	}
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	switch taken, err := s.view.has(to); {
	case err != nil:
		return err
	case taken:
		return fs.ErrExist
	case s.DryRun:
		return s.view.move(from, to)
	}
	return s.view.fs.Rename(from, to)
}

// exchange swaps a slot's file with a hook. Where the filesystem cannot, a
// hard link keeps the hook's inode; an editor that renames a new file over the
// hook between the link and the rename then loses it.
func (s *session) exchange(slot, name string) error {
	fsys := s.view.fs
	if s.DryRun {
		s.view.moved[slot], s.view.moved[name] = s.view.locate(name), s.view.locate(slot)
		return nil
	}
	if err := fsys.Move(slot, fsys, name, files.Exchange); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := fsys.Link(name, slot+asideSuffix); err != nil {
		return err
	}
	// Or a power cut could keep the rename, and lose the link.
	if err := fsys.Flush(stagingFolder); err != nil {
		return err
	}
	if err := fsys.Rename(slot, name); err != nil {
		return err
	}
	return fsys.Rename(slot+asideSuffix, slot)
}

// endExchange ends an emulated exchange that was cut short, one way or the other.
func (s *session) endExchange(slot string) error {
	if aside, err := s.view.has(slot + asideSuffix); !aside {
		return err
	}
	err := s.move(slot+asideSuffix, slot)
	if errors.Is(err, fs.ErrExist) {
		// The slot has not moved, so this is a second name of the hook.
		if s.DryRun {
			return nil
		}
		return s.view.fs.Remove(slot + asideSuffix)
	}
	return err
}
