package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// store gives the pod commands the record, the marker and the status.
type store struct{ *Node }

func (s store) Lock(ctx context.Context, waiting func(holder string)) (release func(), err error) {
	return s.lockWithHost(ctx, waiting)
}

func (s store) Read() (pods.Local, error) {
	l, err := s.readRecord()
	local := pods.Local{Record: l.Record, Pending: s.isPending(), Warnings: l.warnings, NeedsWrite: l.hasOldFiles || len(l.warnings) > 0}
	local.Change, local.Superseded = s.currentChange(l.Revision)
	return local, err
}

func (s store) Write(next pods.Record) error {
	return s.changeRecord(func(r *record) { r.Record = next })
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
