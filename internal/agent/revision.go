package agent

import (
	"cmp"
	"context"
	"errors"

	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// revisionState compares the current revision with what the last refresh saw.
type revisionState struct {
	last revision.Record
	// lost says what is wrong with the record's file. last is then its copy, if there is one.
	lost error
	// rebuilt is set if both files are lost, and last comes from rebuildRecord.
	rebuilt bool
	// now is the current revision, with the step at which this refresh begins.
	now revision.Record
}

// readRevision works out the step at which this refresh begins, and notes in the
// report whether the revision is new.
func (j *job) readRevision(ctx context.Context) (s revisionState, err error) {
	s.last, s.lost, err = j.tracker.ReadOrCopy()
	if errors.Is(err, stored.ErrDamaged) {
		s.lost = err
	} else if err != nil {
		return s, err
	}
	// The sync's state is read the first time, to find a newer schema. After
	// that it is needed only where the record and the settings have no answer.
	var synced sync.Synced
	if j.digest == "" || s.last.Step == "" || j.Settings.Revision == "" {
		if synced, err = sync.Last(ctx, j.syncOptions); err != nil {
			return s, err
		}
	}
	if j.digest == "" {
		j.digest = j.syncOptions.Shipped.Digest().String()
	}
	s.now = revision.Record{
		Revision: cmp.Or(j.Settings.Revision, s.last.Next, synced.Revision, s.last.Revision),
		Digest:   j.digest,
	}
	if s.last.Step == "" && !synced.Never {
		if s.last, err = j.rebuildRecord(ctx, s, synced); err != nil {
			return s, err
		}
		s.rebuilt = s.last.Step != ""
	}
	s.now.Step = nextStep(s.last, s.now, s.rebuilt || j.tracker.Stamped(s.last), synced.Never && s.lost == nil)
	j.report.FirstInstall = s.now.Step == revision.Installing
	j.report.RevisionChanged = s.now.Step == revision.Syncing || s.now.Step == revision.Marking
	return s, nil
}

// nextStep decides where a refresh begins. stamped is the answer of
// Tracker.Stamped for the last record. empty is set if there is no state and no hook.
func nextStep(last, now revision.Record, stamped, empty bool) revision.Step {
	switch {
	case last.Step == "" && empty:
		return revision.Installing
	case last.Step == "" || last.Revision != now.Revision || last.Digest != now.Digest:
		return revision.Syncing
	case !stamped && (last.Step == revision.Running || last.Step == revision.Done):
		return revision.Syncing
	}
	return last.Step
}
