package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// record is node.json: all that a node must remember so that no hook runs twice, and no pod
// is restarted twice. It has a spare copy. One lock guards it and the marker.
type record struct {
	stored.Header
	Revision revisionRecord `json:"revision,omitzero"`
	pods.Record
}

// Validate makes a record that cannot be trusted count as damaged.
func (r *record) Validate() error { return errors.Join(r.Revision.Validate(), r.Record.Validate()) }

// loaded is a record, and how it was found.
type loaded struct {
	record
	// warnings tell of files that are missing or damaged. damaged is set if no copy made up for one.
	warnings []string
	damaged  bool
	// hasOldFiles is set if part of it is still in the files of an earlier release.
	hasOldFiles bool
}

func (s *Node) stateFile(name string) string { return filepath.Join(s.State, name) }

// lock is never held while hooks run.
func (s *Node) lock(ctx context.Context, waiting func(holder string)) (release func(), err error) {
	return s.nodeLock(waiting).Take(ctx)
}

func (s *Node) nodeLock(waiting func(holder string)) stored.Lock {
	return stored.Lock{State: s.State, Name: "node", Wait: stored.LockTimeout, Waiting: waiting}
}

// readRecord writes nothing, and needs no lock. A record that is lost is empty.
func (s *Node) readRecord() (l loaded, err error) {
	found, err := readWithCopy[record](&l, s.stateFile("node.json"))
	if err != nil {
		return loaded{}, err
	} else if found != nil {
		l.record = *found
	}
	return l, s.readOldFiles(&l)
}

// readWithCopy returns nil if a file and its copy are both lost, and notes any loss.
func readWithCopy[T any, P interface {
	*T
	stored.File
}](l *loaded, file string) (*T, error) {
	value, lost, err := stored.ReadOrCopy[T, P](file)
	switch {
	case errors.Is(lost, stored.ErrDamaged):
		l.warnings = append(l.warnings, fmt.Sprintf("%v; its backup copy is used, and it gets set aside", lost))
	case lost != nil:
		l.warnings = append(l.warnings, fmt.Sprintf("%v; its backup copy is used", lost))
	case errors.Is(err, stored.ErrDamaged):
		l.warnings, l.damaged = append(l.warnings, fmt.Sprintf("%v; it is ignored, and gets set aside", err)), true
	case !errors.Is(err, fs.ErrNotExist):
		return value, err
	}
	return value, nil
}

// changeRecord stores a change, and mends whatever was lost. The caller holds the lock.
func (s *Node) changeRecord(change func(*record)) error {
	l, err := s.readRecord()
	if err != nil {
		return err
	}
	change(&l.record)
	if err := stored.WriteWithCopy(s.stateFile("node.json"), &l.record); err != nil || !l.hasOldFiles {
		return err
	}
	return s.retireOldFiles()
}

// pending reports whether the marker is set, and when it was last touched.
func (s *Node) pending() (touched time.Time, pending bool) {
	info, err := os.Lstat(s.Marker)
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}

func (s *Node) isPending() bool {
	_, pending := s.pending()
	return pending
}

// setMarker asks for a restart check, durably. It uses no temporary file: a snap's configure
// hook may be running chmod -R over the marker's folder, and would fail if a file went away.
func (s *Node) setMarker() error {
	if s.isPending() {
		return nil
	}
	return files.CreateEmpty(s.Marker, 0o644)
}

// removeFromSnap removes files unless a hook of the snap that we look after is running, for
// the reason that setMarker gives. It then returns a description of that hook.
func (s *Node) removeFromSnap(names ...string) (running string, err error) {
	if s.IsOutsideSnap() {
		allow, running := s.Snap.Hooks().Exclude()
		defer allow()
		if running != "" {
			return running, nil
		}
	}
	for _, name := range names {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("cannot remove %q: %w", name, files.Cause(err))
		}
	}
	return "", nil
}
