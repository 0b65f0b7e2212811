package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"syscall"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// errUntidy means that the hooks are all new, and only the history is behind.
var errUntidy = errors.New("it is made, but not yet in the history")

// settle ends whatever change is under way, and says what it found. It can be
// cut short and run again at any point.
func (s *session) settle() (note string, err error) {
	journalled := false
	if s.store != nil {
		if journalled, err = files.Exists(s.store, journalFolder); err != nil {
			return "", err
		}
	}
	if !journalled {
		return s.settleStray()
	}
	c := new(change)
	switch err := stored.Read(s.store, journalFile, c); {
	case files.Absent(err):
		return "", s.discard()
	case errors.Is(err, stored.ErrDamaged):
		return s.setJournalAside("the journal of an interrupted change is damaged")
	case err != nil:
		return "", err
	}
	uncommitted, err := files.Exists(s.store, nextStateFile)
	if err != nil {
		return "", err
	}
	if uncommitted && c.Command != Rescuing {
		return fmt.Sprintf("an interrupted %s is taken back first", c.Command), s.takeBack(c)
	}
	if err := s.file(c); err != nil {
		return "", fmt.Errorf("%w: %w", errUntidy, err)
	}
	return "", nil
}

// settleStray deals with a staging folder that has no journal, as when the
// state folder was lost. It may hold an edit, so only an empty one is removed.
func (s *session) settleStray() (string, error) {
	if stray, err := s.view.has(stagingFolder); !stray {
		return "", err
	}
	if names, err := files.Names(s.view.fs, stagingFolder); err == nil && len(names) == 0 {
		return "", s.discard()
	}
	return s.setJournalAside("an interrupted change left files and no journal")
}

func (s *session) setJournalAside(why string) (string, error) {
	if s.DryRun {
		return why + "; a sync sets its files aside", nil
	}
	// The staging folder moves first, so that it is never beside a journal
	// folder that has no journal: discard would take it for ours.
	const strayFolder = "staging"
	if err := s.keepStaging(strayFolder); err != nil {
		return "", err
	}
	note := why + "; its files are set aside:"
	for _, name := range []string{strayFolder, journalFolder} {
		aside, err := stored.SetAside(s.store, name)
		if err == nil {
			note += " " + filepath.Join(s.State, aside)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return note, nil
}

// discard drops a change of which no step is in effect.
func (s *session) discard() error {
	if s.DryRun {
		return nil
	}
	if staged, err := s.view.has(stagingFolder); err != nil {
		return err
	} else if staged {
		if err := s.view.fs.RemoveAll(stagingFolder); err != nil {
			return err
		}
		if err := s.view.fs.Flush("."); err != nil {
			return err
		}
	}
	return s.store.RemoveAll(journalFolder)
}

// file turns a committed change into its history entry.
func (s *session) file(c *change) error {
	if s.DryRun {
		s.unfiled = c
		return nil
	}
	// Once the slots have moved, the change can no longer be taken back.
	if err := s.store.Flush(".", journalFolder); err != nil {
		return err
	}
	if err := s.keepStaging(path.Join(journalFolder, savedFolder)); err != nil {
		return err
	}
	if err := s.store.MkdirAll(historyFolder, 0o700); err != nil {
		return err
	}
	if err := s.store.Rename(journalFolder, entryFolder(c.ID)); err != nil {
		return err
	}
	var inHooks []string
	if s.view.fs != nil {
		inHooks = []string{"."}
	}
	return s.flush(inHooks, []string{".", historyFolder, entryFolder(c.ID)})
}

// keepStaging moves the staging folder into the state folder: the inodes
// themselves, so that a write through a file opened earlier is kept too, or
// copies if that is another filesystem.
func (s *session) keepStaging(to string) error {
	if staged, err := s.view.has(stagingFolder); !staged {
		return err
	}
	if kept, err := files.Exists(s.store, to); err != nil {
		return err
	} else if !kept {
		err := s.view.fs.Move(stagingFolder, s.store, to, files.Overwrite)
		if !errors.Is(err, syscall.EXDEV) {
			return err
		}
		if err := s.cloneStaging(to); err != nil {
			return err
		}
	}
	if err := s.store.Flush(path.Dir(to)); err != nil {
		return err
	}
	if err := s.view.fs.RemoveAll(stagingFolder); err != nil {
		return err
	}
	return s.view.fs.Flush(".")
}

func (s *session) cloneStaging(to string) error {
	draft := to + ".new"
	if err := s.store.RemoveAll(draft); err != nil {
		return err
	}
	written, err := files.Clone(s.view.fs, stagingFolder, s.store, draft)
	if err != nil {
		return err
	}
	if err := s.store.Flush(written...); err != nil {
		return err
	}
	return s.store.Rename(draft, to)
}
