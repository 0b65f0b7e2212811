package transaction

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Archive turns a committed change into its history entry.
func (t Transaction) Archive(c Change) error {
	// The commit must be durable first. Once the slots have moved, the change
	// can no longer be rolled back.
	if err := files.Flush(t.State, ".", JournalFolder); err != nil {
		return err
	}
	if err := t.moveStaging(path.Join(JournalFolder, SavedFolder), c.Originals); err != nil {
		return err
	}
	history := path.Dir(c.Entry)
	if err := t.State.MkdirAll(history, 0o700); err != nil {
		return err
	}
	if err := t.State.Rename(JournalFolder, c.Entry); err != nil {
		return err
	}
	if err := files.Flush(t.State, ".", history, c.Entry); err != nil || t.Hooks.FS == nil {
		return err
	}
	return files.Flush(t.Hooks.FS, ".")
}

// moveStaging moves the staging folder into the state folder. It moves the
// inodes themselves, so that a write through a file opened earlier is kept too.
// If the state folder is on another filesystem, it makes copies. The staging
// folder is then removed only if the copies are sure to stay complete, and is
// otherwise renamed to originals.
func (t Transaction) moveStaging(to, originals string) error {
	if staged, err := t.Hooks.Has(StagingFolder); !staged {
		return err
	}
	if copied, err := files.Exists(t.State, to); err != nil {
		return err
	} else if !copied {
		err := t.Hooks.FS.Move(StagingFolder, t.State, to, files.Overwrite)
		if !errors.Is(err, syscall.EXDEV) {
			return err
		}
		if err := t.copyStaging(to); err != nil {
			return err
		}
	}
	if err := files.Flush(t.State, path.Dir(to)); err != nil {
		return err
	}
	switch err := t.checkCopied(to); {
	case err == nil:
		return t.removeStaging()
	case !errors.Is(err, files.ErrOpenForWriting) && !errors.Is(err, files.ErrNoLease) && !errors.Is(err, ErrRaced):
		return err
	}
	if err := t.Hooks.FS.Rename(StagingFolder, originals); err != nil {
		return err
	}
	return files.Flush(t.Hooks.FS, ".")
}

// checkCopied returns nil if it is known that no program is writing to a file in
// the staging folder, and that none has done so since it was copied.
func (t Transaction) checkCopied(to string) error {
	return files.Walk(t.Hooks.FS, StagingFolder, func(name string) error {
		if err := t.Hooks.FS.CheckClosed(name); err != nil {
			return err
		}
		original, originalErr := t.Hooks.inspectFor(Step{Path: name}, name)
		copied, copyErr := (&Dir{FS: t.State}).inspectFor(Step{Path: name}, to+strings.TrimPrefix(name, StagingFolder))
		if originalErr == nil && copyErr == nil && (original.Sum != copied.Sum || original.Kind == Unreadable) {
			return ErrRaced
		}
		return cmp.Or(originalErr, copyErr)
	})
}

func (t Transaction) copyStaging(to string) error {
	draft := to + ".new"
	if err := t.State.RemoveAll(draft); err != nil {
		return err
	}
	written, err := files.Clone(t.Hooks.FS, StagingFolder, t.State, draft)
	if err != nil {
		return err
	}
	if err := files.Flush(t.State, written...); err != nil {
		return err
	}
	return t.State.Rename(draft, to)
}

func (t Transaction) removeStaging() error {
	if staged, err := t.Hooks.Has(StagingFolder); !staged {
		return err
	}
	if err := t.Hooks.FS.RemoveAll(StagingFolder); err != nil {
		return err
	}
	return files.Flush(t.Hooks.FS, ".")
}

func (t Transaction) remove(name string) error { return t.Hooks.FS.Remove(name) }

func (t Transaction) discard() error {
	if err := t.removeStaging(); err != nil {
		return err
	}
	return t.State.RemoveAll(JournalFolder)
}

func (t Transaction) setAside() (string, error) {
	// The staging folder moves first. If it were left beside a journal folder
	// with no journal in it, the next recovery would discard it.
	const strayFolder = "staging"
	if err := t.moveStaging(strayFolder, fmt.Sprintf("%s-%d", StagingFolder, time.Now().UnixNano())); err != nil {
		return "", err
	}
	where := "its files are set aside:"
	for _, name := range []string{strayFolder, JournalFolder} {
		aside, err := stored.SetAside(t.State, name)
		if err == nil {
			where += " " + filepath.Join(t.State.Name(), aside)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return where, nil
}

// endRollback drops the journal, and the new files with it. If rescue is set, it
// takes the journal's place instead, and the slots become a history entry.
func (t Transaction) endRollback(c Change, rescue []byte) error {
	if err := t.flushFolders(c); err != nil {
		return err
	}
	if rescue == nil {
		// The journal goes first: beside it, empty slots would look like steps
		// that were taken.
		if err := t.State.Remove(JournalFile); err != nil {
			return err
		}
		if err := files.Flush(t.State, JournalFolder); err != nil {
			return err
		}
		return t.discard()
	}
	if err := files.Replace(t.State, JournalFile, rescue, 0o644); err != nil {
		return err
	}
	return t.Archive(c)
}
