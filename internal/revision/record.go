package revision

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/stored"
)

// Step is the next thing that a refresh has to do. Each is written down before
// it is begun, so that the next refresh carries on after a kill.
type Step string

// The steps. A first install goes from Installing straight to Done.
const (
	Installing Step = "install"
	Syncing    Step = "sync"
	Marking    Step = "mark"
	Running    Step = "post-refresh"
	Done       Step = "done"
)

// Record is what the last refresh saw, and how far it got. The zero value
// means that there was none.
type Record struct {
	stored.Header
	Revision string    `json:"revision"`
	Digest   string    `json:"digest"`
	Since    time.Time `json:"since,omitzero"`
	Step     Step      `json:"step"`
	// Next is the revision that is being synced, while Step is Syncing.
	Next string `json:"next,omitempty"`
	// Ran lists the post-refresh hooks that have run, while Step is Running.
	Ran []stored.Text `json:"ran,omitempty"`
}

// Unfinished reports whether a refresh is under way, or was cut short.
func (r *Record) Unfinished() bool { return r.Step != "" && r.Step != Done }

// HasRun reports whether a post-refresh hook has run.
func (r *Record) HasRun(hook string) bool { return slices.Contains(r.Ran, stored.Text(hook)) }

// Validate refuses a record with an unknown step.
func (r *Record) Validate() error {
	switch r.Step {
	case Installing, Syncing, Marking, Running, Done:
		return nil
	}
	return fmt.Errorf("unknown step %q", r.Step)
}

// Read returns the record. After an error it is the zero value.
func (t Tracker) Read() (Record, error) {
	record, _, err := t.ReadOrCopy()
	return record, err
}

// ReadOrCopy is Read, and also says in lost why the record's copy had to stand in for it.
func (t Tracker) ReadOrCopy() (record Record, lost, err error) {
	found, lost, err := stored.ReadOrCopy[Record](t.file())
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, nil, nil
	} else if err != nil {
		return Record{}, nil, err
	}
	return *found, lost, nil
}

// Write stores the record and its copy, unless they hold it already. It sets a
// damaged one aside. The caller holds the Lock.
func (t Tracker) Write(record Record) error { return stored.WriteWithCopy(t.file(), &record) }

// stamp is the copy of Record.Since that lives in $SNAP_DATA. snapd discards
// that folder when it rolls a refresh back, and keeps $SNAP_COMMON; so the two
// differ on a second try, even under the same revision number.
type stamp struct {
	stored.Header
	Since time.Time `json:"since"`
}

func (t Tracker) stampFile() string {
	return filepath.Join(t.Snap.Data, "hook-sync-stamp.json")
}

// Stamped reports whether this revision's data folder has seen the record.
func (t Tracker) Stamped(record Record) bool {
	if t.Snap == nil {
		return true
	}
	var s stamp
	err := stored.ReadFile(t.stampFile(), &s)
	// A rollback leaves an old stamp or none, so a damaged one is no sign of a second try.
	return errors.Is(err, stored.ErrDamaged) || err == nil && s.Since.Equal(record.Since)
}

// Stamp marks this revision's data folder as having seen the record.
func (t Tracker) Stamp(record Record) error {
	var s stamp
	if t.Snap == nil || stored.ReadFile(t.stampFile(), &s) == nil && s.Since.Equal(record.Since) {
		return nil
	}
	return stored.WriteFile(t.stampFile(), &stamp{Since: record.Since})
}
