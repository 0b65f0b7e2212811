package agent

import (
	"context"
	"errors"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// rebuildRecord replaces a record that is lost together with its copy. Taking
// that for a new revision would restart the same pods again, so the revision counts
// as changed only if the sync finds evidence of a change. The result is the zero
// value if it does, or if there never was a record.
func (j *job) rebuildRecord(ctx context.Context, s revisionState, synced sync.Synced) (revision.Record, error) {
	round, roundErr := pods.ReadRound(j.Settings.State)
	refreshedBefore := errors.Is(s.lost, stored.ErrDamaged) || round != nil || roundErr != nil || files.Present(lastReportFile(j.Settings))
	if !refreshedBefore || synced.Revision != "" && synced.Revision != s.now.Revision {
		return revision.Record{}, nil
	}
	// In a snap, the "current" link tells when the revision became current. A
	// needless marker restarts nothing there, so no record has to be rebuilt.
	if activation, err := j.tracker.Activation(); err != nil || !activation.FromMarker {
		return revision.Record{}, nil //nolint:nilerr // The restart reports an activation that it cannot read.
	}
	o := j.syncOptions
	o.DryRun, o.Revision = true, s.now.Revision
	plan, err := sync.Run(ctx, o)
	if err != nil || plan.Changes() > 0 {
		return revision.Record{}, err
	}
	return revision.Record{Revision: s.now.Revision, Digest: s.now.Digest, Step: revision.Done}, nil
}

// noteLostRecord tells what became of a record that was damaged or missing.
func (j *job) noteLostRecord(s revisionState) {
	outcome := "was set aside"
	if j.DryRun {
		outcome = "a refresh sets it aside"
	}
	damaged := errors.Is(s.lost, stored.ErrDamaged)
	switch {
	case s.lost == nil:
	case damaged && s.last.Step != "" && !s.rebuilt:
		j.note("%v; its backup copy is used, and %s", s.lost, outcome)
	case damaged:
		j.note("%v; it is ignored, and %s", s.lost, outcome)
	default:
		j.note("%v; its backup copy is used", s.lost)
	}
	if s.rebuilt {
		j.note(`the record of the last refresh is lost, and nothing shows a new revision, so no pod is restarted; if there is one, run "hook-sync pods restart"`)
	}
}
