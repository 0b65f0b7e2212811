package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// step is the next thing that a refresh has to do. Each is written down before
// it is begun, so that the next refresh carries on after a kill.
type step string

// A first install goes from installing straight to done.
const (
	installing step = "install"
	syncing    step = "sync"
	marking    step = "mark"
	running    step = "post-refresh"
	done       step = "done"
)

// keptRevisions is how many earlier revisions the record remembers, for a revert.
const keptRevisions = 10

// revisionRecord is what the last refresh saw, and how far it got. The zero value
// means that there was none.
type revisionRecord struct {
	Revision string `json:"revision"`
	Digest   string `json:"digest"`
	// Since is when a refresh saw the change. In a snap, Current is when snapd made it.
	Since   time.Time `json:"since,omitzero"`
	Current time.Time `json:"current,omitzero"`
	Step    step      `json:"step"`
	// Next is the revision that is being synced, while Step is syncing.
	Next string `json:"next,omitempty"`
	// Ran lists the post-refresh hooks that have been started, while Step is running.
	Ran []stored.Text `json:"ran,omitempty"`
	// Unnamed is set if the shipped hooks changed and nobody has given their revision yet.
	// Once somebody has, Key keeps the change's first name.
	Unnamed bool              `json:"unnamed,omitempty"`
	Key     string            `json:"key,omitempty"`
	Earlier []earlierRevision `json:"earlier,omitempty"`
}

type earlierRevision struct {
	Revision string `json:"revision"`
	Digest   string `json:"digest"`
	pods.Period
}

// Validate refuses a record with an unknown step.
func (r *revisionRecord) Validate() error {
	if !slices.Contains([]step{installing, syncing, marking, running, done}, r.Step) && (r.Step != "" || r.Digest != "") {
		return fmt.Errorf("unknown step %q", r.Step)
	}
	return nil
}

// unfinished reports whether a refresh is under way, or was cut short.
func (r revisionRecord) unfinished() bool { return r.Step != "" && r.Step != done }

// followedBy returns the record of a revision that took this one's place at some time.
func (r revisionRecord) followedBy(next revisionRecord, at time.Time) revisionRecord {
	next.Earlier = r.Earlier[max(0, len(r.Earlier)-keptRevisions+1):]
	if from := cmp.Or(r.Current, r.Since); !from.IsZero() && (r.Revision != next.Revision || r.Digest != next.Digest) {
		next.Earlier = append(slices.Clip(next.Earlier), earlierRevision{r.Revision, r.Digest, pods.Period{From: from.UTC(), Until: at.UTC()}})
	}
	return next
}

func keyOf(revision string, since time.Time) string {
	return revision + "@" + since.UTC().Format(time.RFC3339Nano)
}

// change describes the change that began at some time, and led to this record.
func (r revisionRecord) change(since time.Time) pods.Change {
	c := pods.Change{Key: cmp.Or(r.Key, keyOf(r.Revision, since)), Since: since, Revisions: rollout.Revisions{Revision: r.Revision, Previous: r.toGoBackTo()}}
	for _, e := range r.Earlier {
		if e.Revision == r.Revision && (r.Digest == "" || e.Digest == r.Digest) {
			c.Earlier = append(c.Earlier, e.Period)
		}
	}
	return c
}

// toGoBackTo is the revision to revert to if this one is bad. After a revert it is
// this one itself, and never the one that the operator has just left.
func (r revisionRecord) toGoBackTo() (revision string) {
	var line []string // the upgrades that lead to the current revision
	for _, e := range append(slices.Clip(r.Earlier), earlierRevision{Revision: r.Revision}) {
		switch i := slices.Index(line, e.Revision); {
		case len(line) == 0:
			line = []string{e.Revision}
		case i < 0:
			revision, line = line[len(line)-1], append(line, e.Revision)
		case i < len(line)-1:
			revision, line = e.Revision, line[:i+1]
		}
	}
	return revision
}

// linkTime reads from a snap's "current" link when its revision became current. snapd
// makes that link again at every refresh, revert and rollback. The time is zero if there
// is no link. superseded means that the link leads to another revision than ours.
func (s *Node) linkTime() (since time.Time, superseded bool) {
	if s.Snap == nil {
		return time.Time{}, false
	}
	link, linkErr := os.Lstat(s.Snap.CurrentData())
	current, currentErr := os.Stat(s.Snap.CurrentData())
	if linkErr != nil || currentErr != nil || link.Mode()&fs.ModeSymlink == 0 {
		return time.Time{}, false
	}
	ours, err := os.Stat(s.Snap.Data)
	return link.ModTime(), err != nil || !os.SameFile(current, ours)
}

// currentChange returns the change that a round would be for.
func (s *Node) currentChange(r revisionRecord) (c pods.Change, superseded bool) {
	linked, superseded := s.linkTime()
	switch {
	case !linked.IsZero():
		if r.Revision != s.Revision { // No refresh has seen this revision yet.
			r = r.followedBy(revisionRecord{Revision: s.Revision}, linked)
		}
		c = r.change(linked)
		c.Key = keyOf(s.Snap.Revision, linked)
	case r.Since.IsZero(): // Someone else set the marker, and no refresh has said when.
		touched, _ := s.pending()
		c = r.change(touched)
		c.FromMarker = true
	default:
		c = r.change(r.Since)
	}
	return c, superseded
}

// stamp is the copy of the record's Since that lives in $SNAP_DATA. snapd discards
// that folder when it rolls a refresh back, and keeps $SNAP_COMMON; so the two
// differ on a second try, even under the same revision number.
type stamp struct {
	stored.Header
	Since time.Time `json:"since"`
}

func (s *Node) stampFile() string { return filepath.Join(s.Snap.Data, "hook-sync-stamp.json") }

// isStamped reports whether this revision's data folder has seen the record.
func (s *Node) isStamped(r revisionRecord) bool {
	if s.Snap == nil {
		return true
	}
	var found stamp
	err := stored.ReadFile(s.stampFile(), &found)
	// A rollback leaves an old stamp or none, so a damaged one is no sign of a second try.
	return errors.Is(err, stored.ErrDamaged) || err == nil && found.Since.Equal(r.Since)
}

// stamp marks this revision's data folder as having seen the record.
func (s *Node) stamp(r revisionRecord) error {
	var found stamp
	if s.Snap == nil || stored.ReadFile(s.stampFile(), &found) == nil && found.Since.Equal(r.Since) {
		return nil
	}
	return stored.WriteFile(s.stampFile(), &stamp{Since: r.Since})
}

// revisionState compares the current revision with what the last refresh saw.
type revisionState struct {
	last revisionRecord
	// now is the current revision, with the step at which this refresh begins.
	now      revisionRecord
	warnings []string
}

// readRevision works out the step at which this refresh begins, and notes in the
// report whether the revision is new.
func (j *job) readRevision(ctx context.Context) (revisionState, error) {
	l, err := j.Settings.readRecord()
	if err != nil {
		return revisionState{}, err
	}
	s, given := revisionState{last: l.Revision, warnings: l.warnings}, j.Settings.Revision
	// The sync's state is read the first time, to find a newer schema. After
	// that it is needed only where the record and the settings have no answer.
	var synced sync.Synced
	if j.digest == "" || s.last.Step == "" || given == "" {
		if synced, err = sync.Last(ctx, j.syncOptions); err != nil {
			return s, err
		}
	}
	if j.digest == "" {
		j.digest = j.syncOptions.Shipped.Digest().String()
	}
	s.now = revisionRecord{Revision: cmp.Or(given, s.last.Next, synced.Revision, s.last.Revision), Digest: j.digest}
	s.now.Unnamed = given == "" && s.last.Step != "" && s.now.Revision == s.last.Revision
	stamped := j.Settings.isStamped(s.last)
	switch {
	case s.last.Unnamed && !s.now.Unnamed && s.last.Digest == j.digest && s.last.Step != syncing:
		// The daemon met a package's new files before the package's script could name them.
		s.last.Key, s.last.Revision, s.last.Unnamed = s.last.change(s.last.Since).Key, s.now.Revision, false
	case s.last.Step == "" && !synced.Never:
		if unchanged, err := j.isUnchangedSinceLostRecord(ctx, l, s.now, synced); err != nil {
			return s, err
		} else if unchanged {
			s.last, stamped = revisionRecord{Revision: s.now.Revision, Digest: s.now.Digest, Step: done}, true
			s.warnings = append(s.warnings,
				`the record of the last refresh is lost, and nothing shows a new revision, so no pod is restarted; if there is one, run "hook-sync pods restart"`)
		}
	}
	s.now.Step = nextStep(s.last, s.now, stamped, synced.Never && len(l.warnings) == 0)
	j.report.FirstInstall = s.now.Step == installing
	j.report.RevisionChanged = s.now.Step == syncing || s.now.Step == marking
	return s, nil
}

// nextStep decides where a refresh begins. stamped is the answer of isStamped for
// the last record. empty is set if there is no state, and no shipped hook is installed.
func nextStep(last, now revisionRecord, stamped, empty bool) step {
	switch {
	case last.Step == "" && empty:
		return installing
	case last.Step == "" || last.Revision != now.Revision || last.Digest != now.Digest:
		return syncing
	case !stamped && (last.Step == running || last.Step == done):
		return syncing
	}
	return last.Step
}

// isUnchangedSinceLostRecord is for a record that is lost together with its copy. Taking
// that for a new revision would restart the same pods again, so the revision counts as
// changed only if the sync finds evidence of a change, or if there never was a record.
func (j *job) isUnchangedSinceLostRecord(ctx context.Context, l loaded, now revisionRecord, synced sync.Synced) (bool, error) {
	refreshedBefore := l.damaged || l.Round != nil || j.hadLock
	// In a snap, the "current" link tells when the revision became current. A
	// needless marker restarts nothing there.
	if linked, _ := j.Settings.linkTime(); !refreshedBefore || !linked.IsZero() || synced.Revision != "" && synced.Revision != now.Revision {
		return false, nil
	}
	o := j.syncOptions
	o.DryRun, o.Revision = true, now.Revision
	plan, err := sync.Run(ctx, o)
	return err == nil && plan.Changes() == 0, err
}

// changed returns the record of the revision that this refresh has found new.
func (j *job) changed(s revisionState) revisionRecord {
	if s.now.Step == marking {
		return s.last
	}
	s.now.Since = time.Now()
	s.now.Current, _ = j.Settings.linkTime()
	return s.last.followedBy(s.now, cmp.Or(s.now.Current, s.now.Since))
}
