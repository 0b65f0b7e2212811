package sync

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// Names in the state folder.
const (
	stateFile     = transaction.StateFile
	objectsFolder = "objects"
	historyFolder = "history"
)

// labels describe the last sync.
type labels struct {
	Revision text `json:"revision,omitempty"`
	Version  text `json:"version,omitempty"`
	Source   text `json:"source,omitempty"`
	// Hooks and State are the folders as they were named.
	Hooks text `json:"hooksFolder,omitempty"`
	State text `json:"stateFolder,omitempty"`
	// BeforeFirstSync is set if all the records and shipped hooks so far come from ApplyEdits.
	BeforeFirstSync bool `json:"beforeFirstSync,omitempty"`
	// OtherWriter is as of the last scan, which may be later than the last sync.
	OtherWriter lastRun `json:"otherWriter,omitzero"`
}

type state struct {
	labels
	records map[string]record
}

// storedState is state as it lies on disk.
type storedState struct {
	stored.Header
	labels
	Hooks []storedRecord `json:"hooks"`
}

type storedRecord struct {
	Path text `json:"path"`
	record
}

func (s *storedState) Validate() error {
	if s.Hooks == nil {
		return errors.New("no list of hooks")
	}
	for i, r := range s.Hooks {
		if err := errors.Join(checkPaths(r.Path), r.check()); err != nil {
			return err
		}
		if i > 0 && s.Hooks[i-1].Path == r.Path {
			return fmt.Errorf("%q repeats", r.Path)
		}
	}
	return nil
}

func readState(store files.FS, name string) (state, error) {
	var file storedState
	if err := stored.Read(store, name, &file); err != nil {
		return state{}, err
	}
	s := state{labels: file.labels, records: make(map[string]record, len(file.Hooks))}
	for _, r := range file.Hooks {
		s.records[string(r.Path)] = r.record
	}
	return s, nil
}

func (s state) encode() ([]byte, error) {
	file := storedState{labels: s.labels, Hooks: make([]storedRecord, 0, len(s.records))}
	for _, name := range slices.Sorted(maps.Keys(s.records)) {
		file.Hooks = append(file.Hooks, storedRecord{text(name), s.records[name]})
	}
	return stored.Encode(&file)
}

// with returns the state with some records replaced; a zero one is dropped.
func (s state) with(changed map[string]record) state {
	s.records = maps.Clone(s.records)
	for name, r := range changed {
		if s.records[name] = r; r.equal(record{}) {
			delete(s.records, name)
		}
	}
	return s
}

// recordsEdits reports whether some call has recorded the installed files.
func (s state) recordsEdits() bool {
	for _, r := range s.records {
		if r.Modified != 0 || r.SavedEdit != (savedEdit{}) || r.Draft != (Copy{}) {
			return true
		}
	}
	return false
}

// blank returns the state with no record.
func (s state) blank() state { return state{s.labels, map[string]record{}} }
