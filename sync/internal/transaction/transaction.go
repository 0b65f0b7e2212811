// Package transaction changes several files of the hooks folder, and the state
// file with them, so that a failure, a kill or a power cut leaves all of the
// change or none of it. It knows nothing of why a hook changes.
//
// Each stage is durable before the next begins:
//
//  1. The new files, the next state and a draft of the journal are written.
//  2. The journal gets its name. From here on, a recovery rolls steps back.
//  3. The steps are carried out, and the files that they replaced are checked.
//  4. The next state is renamed over the present one. This is the commit.
//  5. The journal and the replaced files move into the history.
//
// An error and a kill lead to the same recovery. Before the commit, it reverses each
// step, and uses checksums to tell how far that step got. After the commit, it finishes
// stage 5. It does not need the shipped hooks, so any revision may be current by then.
package transaction

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/hook-sync/hook-sync/internal/files"
)

// StagingFolder lies in the hooks folder, because a rename cannot leave the
// filesystem. It lies beside the event folders, because runners execute
// whatever is in those. Each step has one name in it, its slot. The slot has
// the new file at first, and after the step whatever that file replaced.
const StagingFolder = ".hook-sync-staging"

// Names in the state folder.
const (
	StateFile = "state.json"
	// JournalFolder describes a change while it is under way, and then becomes
	// its history entry.
	JournalFolder = "journal"
	JournalFile   = JournalFolder + "/" + ChangeFile
	// NextStateFile exists exactly while a journalled change is not committed.
	NextStateFile = JournalFolder + "/" + StateFile
	draftFile     = JournalFile + ".new"
)

// Names in the journal folder, and so in a history entry.
const (
	ChangeFile = "change.json"
	// SavedFolder is the staging folder, once the change is committed.
	SavedFolder = "saved"
)

// ErrRaced means that someone changed a hook between the plan and its step.
var ErrRaced = errors.New("another program keeps changing a hook")

// Raced turns the errors of a name that has come or gone into ErrRaced.
func Raced(err error) error {
	if files.Absent(err) || errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ELOOP) {
		return fmt.Errorf("%w: %s", ErrRaced, err.Error())
	}
	return err
}

// Transaction changes one hooks folder and its state folder. The caller has the
// lock on both.
type Transaction struct {
	Hooks *Dir
	State files.FS
}

// Content is what the caller supplies for a change.
type Content struct {
	Journal, NextState []byte
	// WriteSlot writes the new file of a step, and returns the names in the
	// hooks folder to flush.
	WriteSlot func(Step) ([]string, error)
	// WriteState writes whatever the next state refers to, and returns the names
	// in the state folder to flush. It runs at the same time as WriteSlot.
	WriteState func() ([]string, error)
	// BeforeCommit is called just before the state file is replaced.
	BeforeCommit func() error
}

// Commit takes a change through stages 1 to 4. The caller follows it with
// Archive, or after an error with Recover.
func (t Transaction) Commit(ctx context.Context, c Change, content Content) error {
	if err := t.State.Mkdir(JournalFolder, 0o700); err != nil {
		return err
	}
	// Creating files and flushing them is much of a sync's time, so the two folders
	// are written side by side.
	var group errgroup.Group
	group.Go(func() error { return t.writeSlots(ctx, c, content) })
	group.Go(func() error { return t.writeJournal(content) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := t.State.Rename(draftFile, JournalFile); err != nil {
		return err
	}
	if err := files.Flush(t.State, JournalFolder); err != nil {
		return err
	}
	if err := t.perform(c); err != nil {
		return err
	}
	if err := content.BeforeCommit(); err != nil {
		return err
	}
	return t.State.Rename(NextStateFile, StateFile)
}

// writeSlots writes the new files, durably.
func (t Transaction) writeSlots(ctx context.Context, c Change, content Content) error {
	if len(c.Steps) == 0 {
		return nil
	}
	// The journal folder must be durable first. A recovery that found staged files
	// without it could not tell them from edits, and would set them aside.
	if err := files.Flush(t.State, "."); err != nil {
		return err
	}
	if err := t.Hooks.FS.Mkdir(StagingFolder, 0o700); err != nil {
		return err
	}
	written := []string{".", StagingFolder}
	for _, st := range c.Steps {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if !st.replaces() || st.removes() {
			continue
		}
		names, err := content.WriteSlot(st)
		if err != nil {
			return fmt.Errorf("%q: %w", st.Path, files.Cause(err))
		}
		written = append(written, names...)
	}
	return files.Flush(t.Hooks.FS, written...)
}

// writeJournal writes the state folder's part of stage 1, durably.
func (t Transaction) writeJournal(content Content) error {
	written, err := content.WriteState()
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{NextStateFile: content.NextState, draftFile: content.Journal} {
		if err := files.Write(t.State, name, bytes.NewReader(data), files.Attrs{Mode: 0o644}); err != nil {
			return err
		}
	}
	return files.Flush(t.State, append(written, NextStateFile, draftFile, JournalFolder, ".")...)
}
