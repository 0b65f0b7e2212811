package transaction

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/hook-sync/hook-sync/internal/files"
)

// perform carries out the steps, durably. No step overwrites anything: what it
// replaces lands in its slot, where it is compared with what the plan saw.
func (t Transaction) perform(c Change) error {
	if len(c.Steps) == 0 {
		return nil
	}
	// Removals come first: a file may be in the way of a new folder.
	for _, st := range c.Steps {
		if st.removes() {
			if err := t.move(st, st.source(), st.slot()); err != nil {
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
		if err := t.move(st, st.From, st.Path); err != nil {
			return err
		}
	}
	switch {
	case st.displaces():
		return t.exchange(st)
	case st.replaces():
		return t.move(st, st.slot(), st.Path)
	}
	return nil
}

// inspectFor inspects one of a step's files. A failure to read says nothing
// about the file, so it is an error, unless the file is known to be unreadable.
func (d *Dir) inspectFor(st Step, name string) (Copy, error) {
	c, err := d.Inspect(name)
	_, tooLarge := errors.AsType[files.TooLargeError](err)
	if err == nil || tooLarge || st.Before.Kind == Unreadable && errors.Is(err, fs.ErrPermission) {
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
