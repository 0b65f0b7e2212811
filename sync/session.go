package sync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// session is the two folders, locked and with no change under way. In a dry
// run an interrupted change is only taken back in the view.
type session struct {
	Options
	view     view     // the hooks folder
	store    files.FS // the state folder; nil if a dry run finds none
	state    state
	hadState bool
	damage   error // why the state file counts as no record
	// unfiled is a committed change that a dry run found outside the history.
	unfiled *change
	// overwrites is the plan of fileOverwrites, if it had anything to look at.
	overwrites *Plan
	notes      []string
	release    func()
}

func (o Options) lock() stored.Lock {
	return stored.Lock{State: o.State, Name: "sync", Wait: stored.LockTimeout, Waiting: o.Waiting}
}

// begin always returns a session to end.
func (o Options) begin(ctx context.Context) (s *session, err error) {
	if o.open == nil {
		o.open = files.Open
	}
	s = &session{Options: o, view: view{moved: map[string]string{}}}
	if o.Hooks == "" || o.State == "" {
		return s, errors.New("sync: Options.Hooks and Options.State are required")
	}
	take := o.lock().Take
	if o.DryRun {
		take = o.lock().Share
	}
	if s.release, err = take(ctx); err != nil {
		return s, err
	}
	if s.store, err = o.openFolder("state", o.State); err != nil {
		return s, err
	}
	if s.view.fs, err = o.openFolder("hooks", o.Hooks); err != nil {
		return s, err
	}
	if err := s.loadState(); err != nil {
		return s, fmt.Errorf("cannot read %q: %w", filepath.Join(o.State, stateFile), err)
	}
	if err := s.checkPairing(); err != nil {
		return s, err
	}
	note, err := s.settle()
	if note != "" {
		s.note("%s", note)
	}
	if err != nil {
		err = withWayForward(fmt.Errorf("cannot settle the interrupted change in %q: %w", o.Hooks, err))
	}
	return s, err
}

// openFolder returns nil for a folder that does not exist.
func (o Options) openFolder(role, dir string) (files.FS, error) {
	fsys, err := o.open(dir)
	switch {
	case err == nil:
		return fsys, nil
	case !errors.Is(err, fs.ErrNotExist):
		err = files.Cause(err)
	case isLink(dir):
		err = errors.New("it is a link that leads nowhere")
	default:
		return nil, nil
	}
	return nil, hint.With(fmt.Errorf("cannot open the %s folder %q: %w", role, dir, err), "mend it, or name another with --%s", role)
}

func (s *session) loadState() error {
	s.state = state{records: map[string]record{}}
	if s.store == nil {
		return nil
	}
	read := readState
	if s.labelsOnly {
		read = readLabels
	}
	loaded, err := read(s.store, stateFile)
	s.hadState = !errors.Is(err, fs.ErrNotExist)
	switch {
	case err == nil:
		s.state = loaded
	case !s.hadState:
	case !errors.Is(err, stored.ErrDamaged):
		return err
	default:
		s.damage = err
	}
	return nil
}

// checkPairing refuses to let a second hooks folder move the records of the
// first, whose hooks would then look edited. Either folder may move.
func (s *session) checkPairing() error {
	paired := string(s.state.Hooks)
	if paired == s.Hooks || string(s.state.State) != s.State {
		return nil
	}
	theirs, theirErr := os.Stat(paired)
	if ours, err := os.Stat(s.Hooks); theirErr != nil || err == nil && os.SameFile(ours, theirs) {
		return nil //nolint:nilerr // The folder has moved.
	}
	return hint.With(fmt.Errorf("the state in %q is that of the hooks in %q, not %q", s.State, paired, s.Hooks),
		"give these hooks a --state of their own; if they have moved, remove the old folder")
}

// setDamageAside moves a damaged state file out of the way of a new one. Until
// there is one to write it stays, so that every command reports it.
func (s *session) setDamageAside() error {
	if s.damage == nil {
		return nil
	}
	aside, err := stored.SetAside(s.store, stateFile)
	if err == nil {
		s.note("%s counts as no record, and was set aside as %s: %v", stateFile, filepath.Join(s.State, aside), s.damage)
		s.damage = nil
	}
	return err
}

// allNotes returns what the session has to tell.
func (s *session) allNotes() []string {
	if s.damage != nil {
		return append(s.notes, fmt.Sprintf("%s counts as no record, and a sync sets it aside: %v", stateFile, s.damage))
	}
	return s.notes
}

func (s *session) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *session) end() {
	for _, fsys := range []files.FS{s.view.fs, s.store} {
		if fsys != nil {
			_ = fsys.Close()
		}
	}
	if s.release != nil {
		s.release()
	}
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

func isLink(file string) bool {
	_, err := os.Readlink(file)
	return err == nil
}
