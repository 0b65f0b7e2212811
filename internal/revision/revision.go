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

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/snap"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Tracker reads and writes the record and the marker of one layout.
type Tracker struct {
	// State is the state folder, and Marker the marker's path.
	State, Marker string
	// Snap is nil on a host.
	Snap *snap.Snap
	// Waiting, if set, is told who holds the lock during a long wait.
	Waiting func(holder string)
}

// Activation is one period in which a revision is current. A revert to an
// earlier revision begins a new activation. Touching the marker does not.
type Activation struct {
	// Key is equal for equal activations, and means nothing else.
	Key string
	// Since is when the revision became current.
	Since time.Time
	// FromMarker is set if nothing records when the revision became current. Since
	// is then the time at which the marker was last touched, so Key changes with it.
	FromMarker bool
}

// ErrSuperseded means that this process belongs to a revision which is no
// longer current, so it must leave the pods to the one that is.
var ErrSuperseded = errors.New("another revision is now current")

// Activation returns the current activation. It writes nothing.
func (t Tracker) Activation() (Activation, error) {
	if activation, ok, err := t.linkActivation(); ok || err != nil {
		return activation, err
	}
	record, err := t.Read()
	if err != nil && !errors.Is(err, stored.ErrDamaged) {
		return Activation{}, err
	}
	if record.Since.IsZero() {
		// Someone else set the marker, and no refresh has said when.
		touched, _ := t.Pending()
		activation := newActivation(record.Revision, touched)
		activation.FromMarker = true
		return activation, nil
	}
	return newActivation(record.Revision, record.Since), nil
}

// NextActivation returns the activation that a refresh would begin if it saw a change now.
func (t Tracker) NextActivation(revision string, now time.Time) (Activation, error) {
	if activation, ok, err := t.linkActivation(); ok || err != nil {
		return activation, err
	}
	return newActivation(revision, now), nil
}

// linkActivation reads the activation from a snap's "current" link, which snapd
// makes again at every refresh, revert and rollback.
func (t Tracker) linkActivation() (activation Activation, ok bool, err error) {
	if t.Snap == nil {
		return Activation{}, false, nil
	}
	link, linkErr := os.Lstat(t.Snap.CurrentData())
	current, currentErr := os.Stat(t.Snap.CurrentData())
	if linkErr != nil || currentErr != nil || link.Mode()&fs.ModeSymlink == 0 {
		return Activation{}, false, nil //nolint:nilerr // With no link, the record decides.
	}
	if ours, err := os.Stat(t.Snap.Data); err != nil || !os.SameFile(current, ours) {
		return Activation{}, false, ErrSuperseded
	}
	return newActivation(t.Snap.Revision, link.ModTime()), true, nil
}

func newActivation(revision string, since time.Time) Activation {
	return Activation{Key: revision + "@" + since.UTC().Format(time.RFC3339Nano), Since: since}
}

// Pending reports whether the marker is set, and when it was last touched.
func (t Tracker) Pending() (touched time.Time, pending bool) {
	info, err := os.Lstat(t.Marker)
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}

// SetMarker asks for a restart check, durably. The caller holds the Lock. It
// uses no temporary file: a snap's configure hook may be running chmod -R over the
// marker's folder, and would fail if a file went away.
func (t Tracker) SetMarker() error {
	if _, pending := t.Pending(); pending {
		return nil
	}
	return files.CreateEmpty(t.Marker, 0o644)
}

// ClearMarker removes the marker after the restart for an activation is done. If
// another activation has begun meanwhile, the marker stays, because that one
// needs a restart too. It also stays while a hook of a snap that we look after is
// running, for the reason that SetMarker gives, and the next pass removes it.
func (t Tracker) ClearMarker(ctx context.Context, done Activation) (cleared bool, err error) {
	release, err := t.Lock(ctx)
	if err != nil {
		return false, err
	}
	defer release()
	switch now, err := t.Activation(); {
	case errors.Is(err, ErrSuperseded):
		return false, nil
	case err != nil || now.Key != done.Key:
		return false, err
	}
	if t.Snap != nil && t.Snap.Outside {
		allow, running := t.Snap.Hooks().Exclude()
		defer allow()
		if running != "" {
			return false, nil
		}
	}
	if err := os.Remove(t.Marker); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("cannot remove the restart marker %q: %w", t.Marker, files.Cause(err))
	}
	return true, nil
}

// Lock guards the record and the marker. It is never held while hooks run.
func (t Tracker) Lock(ctx context.Context) (release func(), err error) {
	return stored.Lock{State: t.State, Name: "refresh", Wait: stored.LockTimeout, Waiting: t.Waiting}.Take(ctx)
}

func (t Tracker) file() string { return filepath.Join(t.State, "revision.json") }
