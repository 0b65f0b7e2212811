package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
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
func (s *Node) readRecord() (loaded, error) { return s.newStore().load() }

// changeRecord stores a change, and mends whatever was lost. The caller holds the lock.
func (s *Node) changeRecord(change func(*record)) error { return s.newStore().save(change) }

func (s store) load() (l loaded, err error) {
	found, err := readWithCopy(&l, s.file)
	if err != nil {
		return loaded{}, err
	} else if found != nil {
		l.record = *found
	}
	return l, s.readOldFiles(&l)
}

// readWithCopy returns nil if a file and its copy are both lost, and notes any loss.
func readWithCopy[T any, P stored.Pointer[T]](l *loaded, file *stored.Pair[T, P]) (*T, error) {
	value, lost, err := file.Read()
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

func (s store) save(change func(*record)) error {
	l, err := s.load()
	if err != nil {
		return err
	}
	change(&l.record)
	if err := s.file.Write(&l.record); err != nil || !l.hasOldFiles {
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

// store gives one pod command the record, the marker and the status.
type store struct {
	*Node
	file *stored.Pair[record, *record]
}

func (s *Node) newStore() store { return store{s, pairOf[record](s, "node.json")} }

func pairOf[T any, P stored.Pointer[T]](s *Node, name string) *stored.Pair[T, P] {
	return &stored.Pair[T, P]{File: s.stateFile(name)}
}

func (s store) Lock(ctx context.Context, waiting func(holder string)) (release func(), err error) {
	return s.lockWithHost(ctx, waiting)
}

func (s store) Read() (pods.Local, error) {
	l, err := s.load()
	local := pods.Local{Record: l.Record, Pending: s.isPending(), Warnings: l.warnings, NeedsWrite: l.hasOldFiles || len(l.warnings) > 0}
	local.Change, local.Superseded = s.currentChange(l.Revision)
	return local, err
}

func (s store) Write(next pods.Record) error {
	return s.save(func(r *record) { r.Record = next })
}

func (s store) Forecast() string {
	const recordSize = 512
	return files.Forecast(files.Writes{Dir: s.State, Sizes: []int64{recordSize}})
}

// ClearMarker leaves the marker if snapd has moved on meanwhile, because that revision needs
// a restart too. It also leaves it to the next pass while one of the snap's hooks is running.
func (s store) ClearMarker(done pods.Change) (cleared bool, err error) {
	if linked, superseded := s.linkTime(); superseded || !linked.IsZero() && !linked.Equal(done.Since) {
		return false, nil
	}
	running, err := s.removeFromSnap(s.Marker)
	return running == "" && err == nil, err
}

func (s store) Status() pods.Status {
	saved, _ := status.ReadSaved(s.State) // The next step works it out again.
	return saved.Restart
}

func (s store) SaveStatus(ctx context.Context, restart pods.Status) error {
	return status.ChangeSaved(ctx, s.State, func(saved *status.Saved) error {
		saved.Restart = restart
		return nil
	})
}

func (s store) Obstacles(ctx context.Context) pods.Obstacles {
	_, hostErr := s.onHost()
	// A hook that asks for the restart itself does not wait for its own result, or for the hooks after it.
	hookErr := s.postRefreshObstacle(s.Event == events.PostRefresh)
	return pods.Obstacles{Off: s.duty(ctx, nil).off, Elsewhere: cmp.Or(s.SnapAboutToRestart(), hostErr), Hooks: hookErr}
}

// CordonLock has a short wait, which outlasts another process that only looks whether it is in use.
func (s store) CordonLock() stored.Lock {
	return stored.Lock{State: s.State, Name: "cordon", Wait: time.Second}
}

// previewStore shows a dry run the node as the refresh would leave it.
type previewStore struct {
	store
	change    pods.Change
	obstacles pods.Obstacles
}

func (s previewStore) Read() (pods.Local, error) {
	local, err := s.store.Read()
	local.Pending, local.Change, local.Warnings = true, s.change, nil // The refresh gives the same warnings.
	return local, err
}

func (s previewStore) Obstacles(context.Context) pods.Obstacles { return s.obstacles }
