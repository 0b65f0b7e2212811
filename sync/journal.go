package sync

import (
	"errors"
	"fmt"

	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// journal gives the recovery of a transaction what it needs of the stored
// formats. It implements transaction.Journal.
type journal struct {
	installed *transaction.Dir
	store     *store
	save      func(state) error
	notes     *notes
	// change is what Read found, or what Rescue has put in its place.
	change change
}

func (j *journal) Read() (transaction.Change, error) {
	err := stored.Read(j.store.fs, transaction.JournalFile, &j.change)
	return j.change.forTransaction(), err
}

func (j *journal) KeepRecords(steps []transaction.Step) error {
	next, err := readState(j.store.fs, transaction.NextStateFile)
	if errors.Is(err, stored.ErrDamaged) {
		return nil // The old records turn these hooks into conflicts, which loses nothing.
	} else if err != nil {
		return err
	}
	changed := map[string]record{}
	for _, st := range steps {
		changed[st.Path] = next.records[st.Path]
		if st.From != "" {
			changed[st.From] = next.records[st.From]
		}
	}
	return j.save(j.store.state.with(changed))
}

func (j *journal) Rescue(left map[int]Copy) ([]byte, error) {
	c := j.change
	rescue := &change{ID: c.ID, Time: c.Time, Command: Rescuing, Revision: c.Revision}
	next, _ := readState(j.store.fs, transaction.NextStateFile)
	var changed, open []text
	for _, st := range c.Steps {
		inSlot, ok := left[st.Slot]
		if !ok {
			continue
		}
		installed, _ := j.installed.Inspect(string(st.Path))
		rescued := step{
			Path: st.Path, Action: Keep, Reason: "saved from an interrupted " + text(c.Command), Slot: st.Slot,
			Before: inSlot, After: installed, Edit: st.Edit || inSlot != st.Before, Recorded: j.store.state.records[string(st.Path)],
		}
		if inSlot == st.After && st.After != st.Before {
			// Nothing has been written yet. What is written later edits the new copy.
			rescued.Reason, rescued.Edit = text(fmt.Sprintf("it was open when a %s was rolled back", c.Command)), false
			rescued.Recorded = next.records[string(st.Path)]
			open = append(open, st.Path)
		} else {
			changed = append(changed, st.Path)
		}
		rescue.Steps = append(rescue.Steps, rescued)
	}
	if len(changed) > 0 {
		j.notes.add("%q changed during an interrupted %s; the copy before that is history entry %d", changed[0], c.Command, c.ID)
	}
	if len(open) > 0 {
		j.notes.add("a program may have %q open from a %s that was rolled back; what it writes goes to history entry %d", open[0], c.Command, c.ID)
	}
	j.change = *rescue
	return stored.Encode(rescue)
}
