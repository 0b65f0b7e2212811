// Package revision remembers which revision the last refresh saw, and owns the
// restart marker. It is all that the file side and the pod side share.
package revision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Tracker reads and writes the record and the marker of one layout.
type Tracker struct {
	Settings *config.Settings
	// Waiting, if set, is told who holds the lock during a long wait.
	Waiting func(holder string)
}

// Epoch is one spell of a revision being current. A revert to an earlier
// revision begins a new one; touching the marker does not.
type Epoch struct {
	// Key is equal for equal epochs, and means nothing else.
	Key string
	// Since is when the revision became current.
	Since time.Time
}

// ErrSuperseded means that this process belongs to a revision which is no
// longer current, so it must leave the pods to the one that is.
var ErrSuperseded = errors.New("another revision is now current")

// Epoch returns the current epoch. It writes nothing.
func (t Tracker) Epoch() (Epoch, error) {
	if epoch, ok, err := t.linkEpoch(); ok || err != nil {
		return epoch, err
	}
	record, err := t.Read()
	if err != nil && !errors.Is(err, stored.ErrDamaged) {
		return Epoch{}, err
	}
	if record.Since.IsZero() {
		// Someone else set the marker, and no refresh has said when.
		record.Since, _ = t.Pending()
	}
	return newEpoch(record.Revision, record.Since), nil
}

// NextEpoch returns the epoch that a refresh would begin if it saw a change now.
func (t Tracker) NextEpoch(revision string, now time.Time) (Epoch, error) {
	if epoch, ok, err := t.linkEpoch(); ok || err != nil {
		return epoch, err
	}
	return newEpoch(revision, now), nil
}

// linkEpoch reads the epoch off a snap's "current" link, which snapd makes
// anew at every refresh, revert and rollback.
func (t Tracker) linkEpoch() (epoch Epoch, ok bool, err error) {
	snap := t.Settings.Snap
	if snap == nil {
		return Epoch{}, false, nil
	}
	link, linkErr := os.Lstat(snap.CurrentData())
	current, currentErr := os.Stat(snap.CurrentData())
	if linkErr != nil || currentErr != nil || link.Mode()&fs.ModeSymlink == 0 {
		return Epoch{}, false, nil //nolint:nilerr // With no link, the record decides.
	}
	if ours, err := os.Stat(snap.Data); err != nil || !os.SameFile(current, ours) {
		return Epoch{}, false, ErrSuperseded
	}
	return newEpoch(snap.Revision, link.ModTime()), true, nil
}

func newEpoch(revision string, since time.Time) Epoch {
	return Epoch{Key: revision + "@" + since.UTC().Format(time.RFC3339Nano), Since: since}
}

// Pending reports whether the marker is set, and when it was last touched.
func (t Tracker) Pending() (touched time.Time, pending bool) {
	info, err := os.Lstat(t.Settings.Marker)
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}

// SetMarker asks for a restart check, durably. The caller holds the Lock.
func (t Tracker) SetMarker() error {
	if _, pending := t.Pending(); pending {
		return nil
	}
	return files.ReplaceFile(t.Settings.Marker, nil, 0o644)
}

// ClearMarker removes the marker, unless the epoch is no longer done: then a
// later refresh needs it.
func (t Tracker) ClearMarker(ctx context.Context, done Epoch) (cleared bool, err error) {
	release, err := t.Lock(ctx)
	if err != nil {
		return false, err
	}
	defer release()
	switch now, err := t.Epoch(); {
	case errors.Is(err, ErrSuperseded):
		return false, nil
	case err != nil || now.Key != done.Key:
		return false, err
	}
	if err := os.Remove(t.Settings.Marker); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("cannot remove the restart marker %q: %w", t.Settings.Marker, files.Cause(err))
	}
	return true, nil
}

// Lock guards the record and the marker. It is never held while hooks run.
func (t Tracker) Lock(ctx context.Context) (release func(), err error) {
	return stored.Lock{State: t.Settings.State, Name: "refresh", Wait: stored.LockTimeout, Waiting: t.Waiting}.Take(ctx)
}

func (t Tracker) file() string { return filepath.Join(t.Settings.State, "revision.json") }
