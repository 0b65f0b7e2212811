package transaction

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"github.com/hook-sync/hook-sync/internal/files"
)

// Another program may save a hook at any instant, so no move here overwrites a
// hook's name or unlinks it. Most filesystems have renames for that. The others,
// NFS among them, need several calls: a plain rename takes whatever has the name
// into the staging folder, and a hard link, which fails if the name is taken, puts
// a file there. In between, the name is missing. endMoves repairs what a kill
// leaves of those calls.

// move renames one of a step's files, unless the new name is taken.
func (t Transaction) move(st Step, from, to string) error {
	err := t.Hooks.FS.Move(from, t.Hooks.FS, to, files.NoReplace)
	switch {
	case !errors.Is(err, errors.ErrUnsupported):
		return err
	case path.Dir(to) == StagingFolder:
		return t.takeOut(from, to)
	case path.Dir(from) == StagingFolder:
		return t.putIn(from, to)
	}
	if err := t.takeOut(from, st.aside()); err != nil {
		return err
	}
	return t.putIn(st.aside(), to)
}

// exchange swaps the file in a step's slot with its hook.
func (t Transaction) exchange(st Step) error {
	if err := t.Hooks.FS.Move(st.slot(), t.Hooks.FS, st.Path, files.Exchange); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := t.move(st, st.Path, st.aside()); err != nil {
		return err
	}
	if err := t.move(st, st.slot(), st.Path); err != nil {
		return err
	}
	return t.Hooks.FS.Rename(st.aside(), st.slot())
}

// takeOut moves a file to a free name in the staging folder.
func (t Transaction) takeOut(from, to string) error {
	if err := t.Hooks.checkFree(to); err != nil {
		return err
	}
	// Only a hard link can put a hook back, so we first make sure that one works.
	if path.Dir(from) != StagingFolder && !t.Hooks.isFolder(from) {
		if err := t.link(from, to); err != nil {
			return err
		}
		if err := t.Hooks.FS.Remove(to); err != nil {
			return err
		}
	}
	return t.Hooks.FS.Rename(from, to)
}

// putIn moves a file out of the staging folder, unless the new name is taken.
func (t Transaction) putIn(from, to string) error {
	if t.Hooks.isFolder(from) { // A folder cannot be renamed over anything that has content.
		return t.Hooks.FS.Rename(from, to)
	}
	// A power cut must not keep this link, and lose the rename that came before it.
	if err := files.Flush(t.Hooks.FS, StagingFolder); err != nil {
		return err
	}
	if err := t.link(from, to); err != nil {
		return err
	}
	return t.unlink(from, to)
}

func (t Transaction) link(name, newName string) error {
	err := t.Hooks.FS.Link(name, newName)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("this filesystem needs a hard link to move a file safely: %w", files.Cause(err))
	}
	return err
}

// unlink removes one name of a file, once its other name is durable.
func (t Transaction) unlink(name, otherName string) error {
	if err := files.Flush(t.Hooks.FS, path.Dir(otherName)); err != nil {
		return err
	}
	return t.Hooks.FS.Remove(name)
}

// endMoves completes or cancels a move or an exchange that was cut short.
// Afterwards the step's files are where one of the real renames could have left them.
func (r recovery) endMoves(st Step) error {
	for _, staged := range []string{st.slot(), st.aside()} {
		for _, hook := range []string{st.Path, st.source()} {
			same, err := r.hooks.isSameFile(staged, hook)
			if same {
				err = r.writer.unlink(staged, hook)
			}
			if err != nil {
				return err
			}
		}
	}
	if aside, err := r.hooks.Has(st.aside()); !aside {
		return err
	}
	inSlot, err := r.hooks.inspectFor(st, st.slot())
	switch {
	case err != nil:
		return err
	case inSlot.Kind == Absent && st.displaces(): // An exchange lacks only its last call.
		return r.writer.move(st, st.aside(), st.slot())
	}
	err = r.writer.move(st, st.aside(), st.Path)
	if !errors.Is(Raced(err), ErrRaced) {
		return err
	}
	// Someone has saved a file under the hook's name meanwhile, and that one stays.
	if inSlot.Kind != Absent && inSlot != st.After {
		return nil // The slot goes into the history, and the file beside it goes along.
	}
	if st.moves() {
		if err := r.writer.move(st, st.aside(), st.From); !errors.Is(Raced(err), ErrRaced) {
			return err
		}
	}
	if inSlot.Kind != Absent {
		if err := r.writer.remove(st.slot()); err != nil {
			return err
		}
	}
	return r.writer.move(st, st.aside(), st.slot())
}

// checkFree returns fs.ErrExist if name is taken.
func (d *Dir) checkFree(name string) error {
	taken, err := d.Has(name)
	if taken {
		return fs.ErrExist
	}
	return err
}

func (d *Dir) isFolder(name string) bool {
	kind, err := d.typeOf(name)
	return err == nil && kind.IsDir()
}

// isSameFile reports whether two names are hard links to one file.
func (d *Dir) isSameFile(a, b string) (bool, error) {
	var found []fs.FileInfo
	for _, name := range []string{d.Locate(a), d.Locate(b)} {
		if name == "" {
			return false, nil
		}
		info, err := files.Lstat(d.FS, name)
		if files.Absent(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		found = append(found, info)
	}
	return os.SameFile(found[0], found[1]), nil
}
