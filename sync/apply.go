package sync

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/stored"
)

const (
	journalFile = journalFolder + "/" + changeFile
	draftFile   = journalFile + ".new"
	// nextStateFile exists exactly while a journalled change is not committed.
	nextStateFile = journalFolder + "/" + stateFile
)

// errRaced means that someone changed a hook between the plan and its step.
var errRaced = errors.New("a hook keeps changing under us")

// apply carries out a plan.
func (s *session) apply(ctx context.Context, p *Plan) error {
	base := s.state
	if p.afresh {
		base = base.blank()
	}
	next := base.with(p.records)
	next.labels = p.labels
	if len(p.steps) == 0 && len(p.records) == 0 && next.labels == s.state.labels {
		return nil
	}
	if s.DryRun {
		for _, fsys := range []files.FS{s.store, s.view.fs} {
			if fsys != nil && p.Changes() > 0 && fsys.Frozen(".") != nil {
				s.note("a real run would fail: %s: %v", fsys.Name(), fsys.Frozen("."))
			}
		}
		return nil
	}
	if len(p.steps) == 0 {
		objects, err := s.writeObjects(p.records)
		if err == nil {
			err = s.store.Flush(objects...)
		}
		if err == nil {
			err = s.save(next)
		}
		return withWayForward(err)
	}
	c, err := s.newChange(p)
	if err != nil {
		return withWayForward(err)
	}
	if err := s.transact(ctx, c, p.records, next); err != nil {
		// What is on disk decides, just as after a kill.
		if _, settleErr := s.settle(); settleErr != nil {
			return withWayForward(fmt.Errorf("%s; the next command takes the change back, as this one cannot: %w", err.Error(), settleErr))
		}
		return withWayForward(err)
	}
	p.Change, s.state = c.ID, next
	if err := s.file(c); err != nil {
		s.note("the change is made, and the next command files it in the history: %v", err)
	} else if err := s.prune(); err != nil {
		s.note("cannot prune the history: %v", err)
	}
	return nil
}

// newChange numbers the plan's steps, and makes the hooks folder if need be.
func (s *session) newChange(p *Plan) (c *change, err error) {
	c = &change{Time: time.Now().UTC().Truncate(time.Second), Command: p.command, Revision: text(p.Revision), Undoes: p.undoes, Steps: p.steps}
	for i := range c.Steps {
		c.Steps[i].Slot = i
	}
	if c.ID, err = s.nextID(); err != nil || !c.acts() {
		return c, err
	}
	if s.view.fs == nil {
		// The records go first. Beside an empty folder, they would make every
		// hook look deleted by the operator.
		if p.afresh {
			if err := s.save(s.state.blank()); err != nil {
				return nil, err
			}
		}
		if s.view.fs, err = files.Make(s.open, s.Hooks); err != nil {
			return nil, err
		}
	}
	c.Folders, err = s.missingFolders(c)
	return c, err
}

func (s *session) missingFolders(c *change) ([]text, error) {
	var missing []text
	known := map[string]bool{}
	for _, st := range c.Steps {
		for _, folder := range foldersAbove(string(st.Path)) {
			if known[folder] || st.After.Kind == Absent || !st.replaces() && !st.moves() {
				continue
			}
			known[folder] = true
			switch kind, err := s.view.typeOf(folder); {
			case err != nil && !files.Absent(err):
				return nil, err
			case err != nil || !kind.IsDir():
				missing = append(missing, text(folder))
			}
		}
	}
	return missing, nil
}

// transact takes a change as far as its commit. Each stage is durable before
// the next begins:
//
//  1. the new files, the next state and the journal are written;
//  2. the journal gets its name, and from here on settle takes steps back;
//  3. the steps are carried out, and what they displaced is checked;
//  4. the next state replaces the present one.
func (s *session) transact(ctx context.Context, c *change, changed map[string]record, next state) error {
	if err := s.store.Mkdir(journalFolder, 0o700); err != nil {
		return err
	}
	var staged, saved, inState []string
	err := together(func() (err error) {
		staged, saved, err = s.stage(ctx, c)
		return err
	}, func() (err error) {
		inState, err = s.writeJournal(c, changed, next)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.flush(staged, append(inState, saved...)); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := s.store.Rename(draftFile, journalFile); err != nil {
		return err
	}
	if err := s.store.Flush(journalFolder); err != nil {
		return err
	}
	if c.acts() {
		if err := s.perform(c); err != nil {
			return err
		}
	}
	if err := s.setDamageAside(); err != nil {
		return err
	}
	return s.store.Rename(nextStateFile, stateFile)
}

// writeJournal writes the state folder's part of stage 1, and returns the names to flush.
func (s *session) writeJournal(c *change, changed map[string]record, next state) ([]string, error) {
	objects, err := s.writeObjects(changed)
	nextData, nextErr := next.encode()
	journal, journalErr := stored.Encode(c)
	if err := cmp.Or(err, nextErr, journalErr); err != nil {
		return nil, err
	}
	for name, data := range map[string][]byte{nextStateFile: nextData, draftFile: journal} {
		if err := files.Write(s.store, name, bytes.NewReader(data), files.Attrs{Mode: 0o644}); err != nil {
			return nil, err
		}
	}
	return append(objects, nextStateFile, draftFile, journalFolder, "."), nil
}

// together calls both at once, and returns the first one's error before the other's.
func together(first, second func() error) error {
	done := make(chan error, 1)
	go func() { done <- second() }()
	return cmp.Or(first(), <-done)
}

// flush flushes names in both folders side by side, so that on one filesystem
// they share a commit.
func (s *session) flush(inHooks, inState []string) error {
	if len(inHooks) == 0 {
		return s.store.Flush(inState...)
	}
	return together(func() error { return s.store.Flush(inState...) }, func() error { return s.view.fs.Flush(inHooks...) })
}

func withWayForward(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return hint.With(err, "nothing is lost; free some space, and run the command again")
	case errors.Is(err, syscall.EROFS):
		return hint.With(err, "nothing is lost; make the filesystem writable, and run the command again")
	case errors.Is(err, fs.ErrPermission):
		return hint.With(err, "nothing is lost; run the command as root")
	}
	return hint.With(err, "nothing is lost; run the command again once the cause is gone")
}
