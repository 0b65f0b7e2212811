package sync

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// takeBack undoes the steps of a change that was not committed. A hook that
// the operator has touched since its step stays as it is, and gets its new
// record: the edit is an edit of the new copy.
func (s *session) takeBack(c *change) error {
	if !c.acts() || s.view.fs == nil {
		return s.endTakeBack(c, nil)
	}
	staged, err := s.view.has(stagingFolder)
	if err != nil {
		return err
	}
	back := s.stepBack
	if !staged {
		back = s.stepShows
	}
	var staying []step
	for _, removals := range []bool{false, true} {
		for _, st := range slices.Backward(c.Steps) {
			if st.removes() != removals {
				continue
			}
			stays, err := back(&st)
			if err != nil && !errors.Is(raced(err), errRaced) {
				return err
			} else if stays || err != nil {
				staying = append(staying, st)
			}
		}
		if !removals {
			if err := s.removeFolders(c); err != nil {
				return err
			}
		}
	}
	if err := s.recordStaying(staying); err != nil || s.DryRun {
		return err
	}
	if err := s.flushFolders(c); err != nil {
		return err
	}
	rescued, err := s.stranded(c)
	if err != nil {
		return err
	}
	return s.endTakeBack(c, rescued)
}

// stepBack tells from the slot and the hook how far a step got, and reverses it.
func (s *session) stepBack(st *step) (stays bool, err error) {
	name, slot := string(st.Path), st.slot()
	if st.replaces() {
		if err := s.endExchange(slot); err != nil {
			return false, err
		}
		inSlot, slotErr := s.look(st, slot)
		installed, installedErr := s.look(st, name)
		switch err = errors.Join(slotErr, installedErr); {
		case err != nil, inSlot == st.After:
		case st.removes():
			err = s.move(slot, string(st.source()))
		case installed == st.Before && st.displaces():
		case installed != st.After, inSlot.Kind == Absent && st.displaces():
			return true, nil
		case st.displaces():
			err = s.exchange(slot, name)
		default:
			err = s.move(name, slot)
		}
	}
	if err != nil || !st.moves() || st.removes() {
		return false, err
	}
	if unmoved, err := s.view.has(string(st.From)); unmoved || err != nil {
		return false, err
	}
	return false, s.move(name, string(st.From))
}

// stepShows stands in for stepBack when someone has removed the staging
// folder: nothing can be put back, so a step that shows stays.
func (s *session) stepShows(st *step) (bool, error) {
	installed, err := s.look(st, string(st.Path))
	return installed == st.After, err
}

func (s *session) removeFolders(c *change) error {
	for _, name := range slices.Backward(c.Folders) {
		folder := string(name)
		kind, err := s.view.typeOf(folder)
		switch {
		case files.Absent(err), err == nil && !kind.IsDir():
		case err != nil:
			return err
		case !s.DryRun:
			if err := s.view.fs.Remove(folder); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		case s.view.onlyHolds(folder, nil):
			s.view.moved[folder] = ""
		}
	}
	return nil
}

func (s *session) recordStaying(staying []step) error {
	if len(staying) == 0 {
		return nil
	}
	next, err := readState(s.store, nextStateFile)
	if errors.Is(err, stored.ErrDamaged) {
		return nil // the old records make conflicts, which lose nothing
	} else if err != nil {
		return err
	}
	changed := map[string]record{}
	for _, st := range staying {
		for _, name := range []string{string(st.Path), string(st.source())} {
			changed[name] = next.records[name]
		}
	}
	return s.save(s.state.with(changed))
}

// stranded returns steps for the slots that hold something we did not stage.
func (s *session) stranded(c *change) ([]step, error) {
	var rescued []step
	for _, st := range c.Steps {
		inSlot, err := s.look(&st, st.slot())
		if err != nil {
			return nil, err
		} else if inSlot.Kind == Absent || inSlot == st.After {
			continue
		}
		installed, _ := s.view.inspect(string(st.Path))
		rescued = append(rescued, step{
			Path: st.Path, Action: Keep, Reason: "saved from an interrupted " + text(c.Command), Slot: st.Slot,
			Before: inSlot, After: installed, Edit: st.Edit || inSlot != st.Before, Recorded: s.state.records[string(st.Path)],
		})
	}
	return rescued, nil
}

// endTakeBack drops the journal, or turns it into that of the rescued files.
func (s *session) endTakeBack(c *change, rescued []step) error {
	if s.DryRun {
		return nil
	}
	if len(rescued) == 0 {
		// Empty slots beside a journal would look like steps that were taken.
		if err := s.store.Remove(journalFile); err != nil {
			return err
		}
		if err := s.store.Flush(journalFolder); err != nil {
			return err
		}
		return s.discard()
	}
	rescue := &change{ID: c.ID, Time: c.Time, Command: Rescuing, Revision: c.Revision, Steps: rescued}
	data, err := stored.Encode(rescue)
	if err != nil {
		return err
	}
	if err := files.Replace(s.store, journalFile, data, 0o644); err != nil {
		return err
	}
	s.note("%q changed during an interrupted %s; the copy before that is history entry %d", rescued[0].Path, c.Command, c.ID)
	return s.file(rescue)
}
