package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// ID numbers a history entry, from 1.
type ID int

// Command is what made a history entry.
type Command string

// The commands.
const (
	Syncing   Command = "sync"
	Resolving Command = "resolve"
	Undoing   Command = "undo"
	// Applying makes the hooks match a set of edits.
	Applying Command = "apply"
	// Overwriting is another program's. It keeps the edits that were overwritten.
	Overwriting Command = "overwrite"
	// Editing is the operator's. It keeps edits that they have replaced.
	Editing Command = "edit"
	// Rescuing keeps what an interrupted change could not put back.
	Rescuing Command = "rescue"
)

// savesEdits reports whether the command only keeps edits that someone else has replaced.
func (c Command) savesEdits() bool { return c == Overwriting || c == Editing }

// change is the journal of a transaction, and afterwards its history entry.
type change struct {
	stored.Header
	ID       ID        `json:"id"`
	Time     time.Time `json:"time"`
	Command  Command   `json:"command"`
	Revision text      `json:"revision,omitempty"`
	Undoes   ID        `json:"undoes,omitempty"`
	// Made is set if the steps were carried out before the journal was written.
	Made bool `json:"made,omitempty"`
	// Folders are those that the change creates, parents first.
	Folders []text `json:"folders,omitempty"`
	Steps   []step `json:"hooks"`
}

// step is the change of one hook: a move from From, if that is set, and then
// Before replaced by After, if they differ.
type step struct {
	Path   text   `json:"path"`
	From   text   `json:"from,omitempty"`
	Action Action `json:"action"`
	Reason text   `json:"reason"`
	Slot   int    `json:"slot"`
	Before Copy   `json:"before,omitzero"`
	After  Copy   `json:"after,omitzero"`
	// Edit is set if Before is the operator's own content.
	Edit bool `json:"edit,omitempty"`
	// Mode is that of Before, if it is an edit. An undo brings it back too.
	Mode fs.FileMode `json:"mode,omitempty"`
	// Recorded is the record before, which an undo restores.
	Recorded record `json:"recorded,omitzero"`

	// After's content is the first of: content, the saved file in the
	// history, the installed file if it has that checksum, the shipped one.
	// In a change that is made already, saved is where Before lies.
	content []byte
	saved   location
	// afterMode is the mode of an edit that comes back, if that is known.
	afterMode fs.FileMode
}

func (c *change) Validate() error {
	if c.ID < 1 {
		return errors.New("no id")
	}
	for _, st := range c.Steps {
		err := errors.Join(checkPaths(st.Path, st.source()), st.Recorded.check())
		if err != nil {
			return err
		} else if st.Slot < 0 {
			return fmt.Errorf("%q has no slot", st.Path)
		}
	}
	return checkPaths(c.Folders...)
}

// changesHooks reports whether the steps are to be carried out, or only remembered.
func (c *change) changesHooks() bool {
	return !c.Command.savesEdits() && c.Command != Rescuing && !c.Made &&
		slices.ContainsFunc(c.Steps, func(st step) bool { return st.moves() || st.replaces() })
}

// originals names the folder, in the hooks folder, that has the replaced files
// if they had to stay there. The time sets it apart from that of a lost state.
func (c *change) originals() string {
	return fmt.Sprintf(".hook-sync-history-%d-%d", c.ID, c.Time.Unix())
}

func (c *change) forTransaction() transaction.Change {
	t := transaction.Change{Command: string(c.Command), Entry: entryFolder(c.ID), Originals: c.originals(), RolledBack: c.Command == Rescuing}
	if !c.changesHooks() {
		return t
	}
	for _, folder := range c.Folders {
		t.Folders = append(t.Folders, string(folder))
	}
	for _, st := range c.Steps {
		t.Steps = append(t.Steps, transaction.Step{
			Path: string(st.Path), From: string(st.From), Slot: st.Slot,
			Before: st.Before, After: st.After,
		})
	}
	return t
}

func (st *step) source() text {
	if st.From != "" {
		return st.From
	}
	return st.Path
}

func (st *step) moves() bool     { return st.From != "" && st.Before.Kind != Absent }
func (st *step) replaces() bool  { return st.Before != st.After }
func (st *step) displaces() bool { return st.replaces() && st.Before.Kind != Absent }

// savedIn returns where the entry in folder keeps what the step displaced.
func (st *step) savedIn(folder string) string {
	return path.Join(folder, transaction.SavedFolder, strconv.Itoa(st.Slot))
}

func entryFolder(id ID) string { return historyFolder + "/" + strconv.Itoa(int(id)) }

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
