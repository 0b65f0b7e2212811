package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// store is the state folder.
type store struct {
	path string
	// fs is nil if a dry run finds no folder.
	fs    files.FS
	state state
	// damage is why the state file counts as no record.
	damage error
	notes  *notes
}

func (s *store) load() error {
	if s.fs == nil {
		return nil
	}
	loaded, err := readState(s.fs, stateFile)
	switch {
	case err == nil:
		s.state = loaded
	case errors.Is(err, stored.ErrDamaged):
		s.damage = err
	case !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot read %q: %w", filepath.Join(s.path, stateFile), err)
	}
	return nil
}

// hasSynced reports whether the state has more than a daemon's records of installed
// files, which may come before the first sync. A damaged state may have had more.
func (s *store) hasSynced() bool {
	for _, r := range s.state.records {
		if r.expectsFile() {
			return true
		}
	}
	return s.damage != nil || s.state.labels != labels{OtherWriter: s.state.OtherWriter}
}

// checkHooksFolder refuses a second hooks folder for the same state. Syncing it
// would change the records of the first, whose hooks would then look edited.
// Either folder may be moved, though.
func (s *store) checkHooksFolder(dir string) error {
	recorded := string(s.state.Hooks)
	if recorded == dir || string(s.state.State) != s.path {
		return nil
	}
	theirs, theirErr := os.Stat(recorded)
	if ours, err := os.Stat(dir); theirErr != nil || err == nil && os.SameFile(ours, theirs) {
		return nil //nolint:nilerr // The folder has moved.
	}
	return hint.With(hint.Mark(ErrOtherHooksFolder, fmt.Errorf("the state in %q belongs to the hooks in %q, not %q", s.path, recorded, dir)),
		"give these hooks a --state of their own; if they have moved, remove the old folder")
}

// after returns the state that a plan leads to, and whether there is anything to write.
func (s *store) after(p *Plan) (next state, changed bool) {
	next = s.state
	if p.hooksFolderGone {
		next = next.blank()
	}
	next = next.with(p.records)
	next.labels = p.labels
	return next, len(p.steps) > 0 || len(p.records) > 0 || next.labels != s.state.labels
}

// save makes next the state, durably.
func (s *store) save(next state) error {
	data, err := next.encode()
	if err != nil {
		return err
	}
	if err := s.setDamageAside(); err != nil {
		return err
	}
	if err := files.Replace(s.fs, stateFile, data, 0o644); err != nil {
		return err
	}
	s.state = next
	return nil
}

// setDamageAside moves a damaged state file out of the way of a new one. Until
// there is a new one to write it stays, so that every command reports it.
func (s *store) setDamageAside() error {
	if s.damage == nil {
		return nil
	}
	aside, err := stored.SetAside(s.fs, stateFile)
	if err == nil {
		s.notes.add("%s is ignored, and was set aside as %s: %v", stateFile, filepath.Join(s.path, aside), s.damage)
		s.damage = nil
	}
	return err
}
