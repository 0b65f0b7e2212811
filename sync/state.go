package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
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

// store is the state folder.
type store struct {
	path string
	// fs is nil if a dry run finds no folder.
	fs    files.FS
	state state
	// damage is why the state file counts as no record.
	damage error
	notes  *notes
}

func (s *store) load() error {
	if s.fs == nil {
		return nil
	}
	loaded, err := readState(s.fs, stateFile)
	switch {
	case err == nil:
		s.state = loaded
	case errors.Is(err, stored.ErrDamaged):
		s.damage = err
	case !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot read %q: %w", filepath.Join(s.path, stateFile), err)
	}
	return nil
}

// hasSynced reports whether the state has more than a daemon's records of installed
// files, which may come before the first sync. A damaged state may have had more.
func (s *store) hasSynced() bool {
	for _, r := range s.state.records {
		if r.expectsFile() {
			return true
		}
	}
	return s.damage != nil || s.state.labels != labels{OtherWriter: s.state.OtherWriter}
}

// checkHooksFolder refuses a second hooks folder for the same state. Syncing it
// would change the records of the first, whose hooks would then look edited.
// Either folder may be moved, though.
func (s *store) checkHooksFolder(dir string) error {
	recorded := string(s.state.Hooks)
	if recorded == dir || string(s.state.State) != s.path {
		return nil
	}
	theirs, theirErr := os.Stat(recorded)
	if ours, err := os.Stat(dir); theirErr != nil || err == nil && os.SameFile(ours, theirs) {
		return nil //nolint:nilerr // The folder has moved.
	}
	return hint.With(hint.Mark(ErrOtherHooksFolder, fmt.Errorf("the state in %q belongs to the hooks in %q, not %q", s.path, recorded, dir)),
		"give these hooks a --state of their own; if they have moved, remove the old folder")
}

// after returns the state that a plan leads to, and whether there is anything to write.
func (s *store) after(p *Plan) (next state, changed bool) {
	next = s.state
	if p.hooksFolderGone {
		next = next.blank()
	}
	next = next.with(p.records)
	next.labels = p.labels
	return next, len(p.steps) > 0 || len(p.records) > 0 || next.labels != s.state.labels
}

// save makes next the state, durably.
func (s *store) save(next state) error {
	data, err := next.encode()
	if err != nil {
		return err
	}
	if err := s.setDamageAside(); err != nil {
		return err
	}
	if err := files.Replace(s.fs, stateFile, data, 0o644); err != nil {
		return err
	}
	s.state = next
	return nil
}

// setDamageAside moves a damaged state file out of the way of a new one. Until
// there is a new one to write it stays, so that every command reports it.
func (s *store) setDamageAside() error {
	if s.damage == nil {
		return nil
	}
	aside, err := stored.SetAside(s.fs, stateFile)
	if err == nil {
		s.notes.add("%s is ignored, and was set aside as %s: %v", stateFile, filepath.Join(s.path, aside), s.damage)
		s.damage = nil
	}
	return err
}
