package sync

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/hook-sync/hook-sync/internal/stored"
)

const (
	// stagingFolder lies in the hooks folder, because a rename cannot leave the
	// filesystem, and beside the event folders, because runners execute
	// whatever is in those. It holds one slot a step: first the new file, and
	// after the step whatever that replaced.
	stagingFolder = ".hook-sync-staging"

	// Names in the journal folder, and so in a history entry.
	changeFile  = "change.json"
	savedFolder = "saved" // the staging folder, once the change is committed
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
	// Overwriting is another program's, as noticed by Watch.
	Overwriting Command = "overwrite"
	// Rescuing keeps what an interrupted change could not put back.
	Rescuing Command = "rescue"
)

// change is the journal of a transaction, and afterwards its history entry.
type change struct {
	stored.Header
	ID       ID        `json:"id"`
	Time     time.Time `json:"time"`
	Command  Command   `json:"command"`
	Revision text      `json:"revision,omitempty"`
	Undoes   ID        `json:"undoes,omitempty"`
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
	// Recorded is the record before, which an undo restores.
	Recorded record `json:"recorded,omitzero"`

	// After's content is the first of: content, the saved file in the state
	// folder, the installed file if it has that checksum, the shipped one.
	content []byte
	saved   string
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

// acts reports whether the steps are to be carried out, or only remembered.
func (c *change) acts() bool {
	return c.Command != Overwriting && c.Command != Rescuing &&
		slices.ContainsFunc(c.Steps, func(st step) bool { return st.moves() || st.replaces() })
}

// touched lists the folders whose entries the change alters.
func (c *change) touched() []string {
	folders := []string{".", stagingFolder}
	for _, st := range c.Steps {
		folders = append(folders, path.Dir(string(st.Path)), path.Dir(string(st.source())))
	}
	for _, folder := range c.Folders {
		folders = append(folders, path.Dir(string(folder)))
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

func (st *step) source() text {
	if st.From != "" {
		return st.From
	}
	return st.Path
}

func (st *step) moves() bool     { return st.From != "" && st.Before.Kind != Absent }
func (st *step) replaces() bool  { return st.Before != st.After }
func (st *step) removes() bool   { return st.replaces() && st.After.Kind == Absent }
func (st *step) displaces() bool { return st.replaces() && st.Before.Kind != Absent }

func (st *step) slot() string { return stagingFolder + "/" + strconv.Itoa(st.Slot) }

// savedIn returns where the entry in folder keeps what the step displaced.
func (st *step) savedIn(folder string) string {
	return path.Join(folder, savedFolder, strconv.Itoa(st.Slot))
}

func entryFolder(id ID) string { return historyFolder + "/" + strconv.Itoa(int(id)) }
