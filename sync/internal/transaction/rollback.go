package transaction

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
)

// rollBack reverses the steps of a change that was not committed. A hook that
// the operator has changed since its step stays as it is. It gets its new
// record, because the operator has edited the new copy.
func (r recovery) rollBack(c Change) error {
	staged, err := r.hooks.Has(StagingFolder)
	if err != nil {
		return err
	}
	reverse := r.reverse
	if !staged {
		reverse = r.isInEffect
	}
	if r.hooks.FS == nil {
		c.Steps = nil // The whole hooks folder is gone.
	}
	// This is the order of perform, backwards.
	var staying []Step
	for _, removals := range []bool{false, true} {
		for _, st := range slices.Backward(c.Steps) {
			if st.removes() != removals {
				continue
			}
			stays, err := reverse(st)
			if err != nil && !errors.Is(Raced(err), ErrRaced) {
				return err
			} else if stays || err != nil {
				staying = append(staying, st)
			}
		}
		if !removals {
			if err := r.removeFolders(c); err != nil {
				return err
			}
		}
	}
	if len(staying) > 0 {
		if err := r.journal.KeepRecords(staying); err != nil {
			return err
		}
	}
	rescue, err := r.rescue(c)
	if err != nil {
		return err
	}
	return r.writer.endRollback(c, rescue)
}

// rescue returns a journal for the slots that must be kept after a rollback, or
// nil if there are none. The new files may have been installed for a while, so one
// is kept if it has been changed, or a program may still have it open for writing.
// A step that only renames has no new file, so whatever is in its slot is kept.
func (r recovery) rescue(c Change) ([]byte, error) {
	left := map[int]Copy{}
	for _, st := range c.Steps {
		slot := r.hooks.Locate(st.slot())
		if slot == "" {
			continue
		}
		// This comes before the checksum. Once a slot is known to be closed, its
		// content is final, because no hook's name leads to it.
		closedErr := files.CheckClosed(r.hooks.FS, slot)
		inSlot, err := r.hooks.inspectFor(st, st.slot())
		if err != nil {
			return nil, err
		}
		if inSlot.Kind != Absent && (inSlot != st.After || !st.replaces() || closedErr != nil) {
			left[st.Slot] = inSlot
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	return r.journal.Rescue(left)
}

// reverse tells from the slot and the hook how far a step got, and reverses it.
func (r recovery) reverse(st Step) (stays bool, err error) {
	if err := r.endMoves(st); err != nil {
		return false, err
	}
	// If someone takes a name just before us, a move of our own ends halfway too.
	defer func() {
		if errors.Is(Raced(err), ErrRaced) {
			err = cmp.Or(r.endMoves(st), err)
		}
	}()
	if st.replaces() {
		stays, err = r.putBack(st)
	}
	if stays || err != nil || !st.moves() || st.removes() {
		return stays, err
	}
	if unmoved, err := r.hooks.Has(st.From); unmoved || err != nil {
		return false, err
	}
	return false, r.writer.move(st, st.Path, st.From)
}

// putBack returns the file that a step replaced or removed to its place.
func (r recovery) putBack(st Step) (stays bool, err error) {
	inSlot, slotErr := r.hooks.inspectFor(st, st.slot())
	installed, installedErr := r.hooks.inspectFor(st, st.Path)
	switch {
	case slotErr != nil || installedErr != nil:
		return false, errors.Join(slotErr, installedErr)
	case inSlot == st.After: // The step was not taken.
		return false, nil
	case st.removes():
		return false, r.writer.move(st, st.slot(), st.source())
	case installed == st.Before && st.displaces(): // The old file is back already.
		return false, nil
	case installed != st.After, inSlot.Kind == Absent && st.displaces():
		return true, nil
	case st.displaces():
		return false, r.writer.exchange(st)
	}
	return false, r.writer.move(st, st.Path, st.slot())
}

// isInEffect is used in place of reverse when someone has removed the staging
// folder. The old files went with it, so a step that was taken has to stay.
func (r recovery) isInEffect(st Step) (bool, error) {
	installed, err := r.hooks.inspectFor(st, st.Path)
	return installed == st.After, err
}

// removeFolders removes the folders that the change created, if they are empty.
func (r recovery) removeFolders(c Change) error {
	for _, folder := range slices.Backward(c.Folders) {
		kind, err := r.hooks.typeOf(folder)
		if err == nil && kind.IsDir() {
			err = r.writer.remove(folder)
		}
		if err != nil && !files.Absent(err) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
