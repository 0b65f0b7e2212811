package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// While the daemon looks after a snap that runs its own hooks, it does that snap's restart
// too. This file takes the restart over by placing the snap's opt-out file, and hands it back.

const (
	// snapHookLimit is how long the snap's runner lets one of its hooks run.
	snapHookLimit = 2 * time.Minute
	snapHookPoll  = 200 * time.Millisecond
)

// daemonLock is shared by the daemons that look after this layout.
func (s *Node) daemonLock() stored.Lock {
	return stored.Lock{State: s.State, Name: "daemon", Wait: time.Second}
}

// takesOver reports whether the daemon wants the snap's own restart hook to stand down.
func (s *Node) takesOver(d duty) bool {
	return s.Machine().RunsOwnHooks() && s.Restart.Enabled && d.hookState != sync.Edited
}

// arrangeRestart places or removes our opt-out file, as the settings and the hook ask.
// If either cannot be read, it leaves the file as it is.
func (s *Node) arrangeRestart(ctx context.Context) (notes []string, err error) {
	if !s.Machine().RunsOwnHooks() || s.ConfigErr != nil {
		return nil, nil // The pass logs a bad config.
	}
	d := s.duty(ctx, nil)
	if d.by == status.ByUnknown {
		return nil, nil
	} else if !s.takesOver(d) {
		return s.handBack(ctx)
	}
	wasLive := !files.Present(s.OptOut)
	if err := s.Machine().PlaceOptOuts(); err != nil || !wasLive {
		return nil, err
	}
	// A run of the snap's hook that began before now would delete our replacements too.
	ctx, cancel := context.WithTimeout(ctx, snapHookLimit)
	defer cancel()
	for ctx.Err() == nil && s.isPending() && s.Snap.Hooks().RunningWith(filepath.Join(s.Hooks, d.hook)) != "" {
		sleep(ctx, snapHookPoll)
	}
	return nil, nil
}

// handBack removes our opt-out files, so that the snap restarts pods as it would alone. The
// snap knows nothing of our round. So if that has restarted a pod, the marker goes first.
func (s *Node) handBack(ctx context.Context) (notes []string, err error) {
	ours := slices.DeleteFunc(s.Machine().OptOuts(), func(file string) bool { return !distro.IsOurOptOut(file) })
	if len(ours) == 0 {
		return nil, nil
	}
	release, err := s.lock(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer release()
	local, err := s.newStore().Read()
	if err != nil {
		return nil, err
	}
	if begun, left := roundProgress(local, s.newStore().Status()); begun && !s.Machine().IsWorker() {
		ours = slices.Insert(ours, 0, s.Marker, s.Machine().SnapProfile().Hooks.Marker)
		if len(left) > 0 {
			notes = append(notes, "the restart had begun, and the snap would repeat it, so it ends here; restart these pods yourself: "+report.Some(left, 100, len(left)))
		}
		if slices.ContainsFunc(local.Record.Round.Targets, func(t pods.Target) bool { return t.Action == pods.Skip }) {
			notes = append(notes, `the snap would repeat a restart that was done by hand, so its own is called off; "hook-sync pods stale" lists any pod that still needs one`)
		}
	}
	if local.Record.Slot != nil {
		notes = append(notes, `this node may still hold a rollout slot; if "hook-sync rollout status" keeps showing it, release it`)
	}
	// The operator may have touched a file while we waited for the lock.
	ours = slices.DeleteFunc(ours, func(file string) bool {
		return slices.Contains(s.Machine().OptOuts(), file) && !distro.IsOurOptOut(file)
	})
	if running, err := s.removeFromSnap(ours...); err != nil {
		return nil, err
	} else if running != "" {
		return nil, hint.Mark(stored.ErrBusy, fmt.Errorf("cannot remove %q while %s is running", s.OptOut, running))
	}
	return append(notes, fmt.Sprintf("the restart of pods is left to snap %s again, so no rollout limit or disruption budget applies to it", s.Snap.Instance)), nil
}

// roundProgress reports whether the pending round may have restarted a pod, and names those that it has not.
func roundProgress(local pods.Local, last pods.Status) (begun bool, left []string) {
	round := local.Record.Round
	if !local.Pending || !round.IsFor(local.Change) {
		return false, nil
	}
	for _, t := range round.Targets {
		var outcome pods.Outcome
		if i := slices.IndexFunc(last.Targets, func(known pods.TargetStatus) bool { return known.UID == t.UID }); i >= 0 && last.Round == round.Key {
			outcome = last.Targets[i].Outcome
		}
		// After a kill, only the record tells that a request may have been sent.
		asked := slices.ContainsFunc(local.Record.Workloads, func(w pods.Workload) bool { return slices.Contains(w.Chosen, t.UID) })
		// A target with no outcome is one of a restart by hand, or the status has been lost.
		begun = begun || outcome.UID == "" || outcome.Removed() || asked && !outcome.Refused()
		if t.Action != pods.Skip && (outcome.UID == "" || outcome.Remains() && !outcome.Removed()) {
			left = append(left, t.Namespace+"/"+t.Name)
		}
	}
	return begun, left
}

// abandoned returns the snaps that have our opt-out file, and that no daemon looks after.
func (s *Node) abandoned() (layouts []*Node, err error) {
	for _, instance := range s.Machine().SnapsWithOurOptOut() {
		other, otherErr := s, error(nil)
		if !s.IsOutsideSnap() || s.Snap.Instance != instance {
			other, otherErr = s.otherSnap(instance)
		}
		if otherErr != nil {
			err = hint.Mark(stored.ErrBusy, otherErr) // The snap is in the middle of a refresh.
		} else if !other.daemonLock().InUse() {
			layouts = append(layouts, other)
		}
	}
	return layouts, err
}

func (s *Node) handBackAbandoned(ctx context.Context) (notes []string, err error) {
	layouts, err := s.abandoned()
	for _, other := range layouts {
		more, otherErr := other.handBack(ctx)
		notes, err = append(notes, more...), cmp.Or(otherErr, err)
	}
	return notes, err
}

// HandBack gives the restart back to each snap that no daemon looks after any more. It waits
// for a hook or a refresh of that snap to end. A dry run only names the snaps.
func (s *Node) HandBack(ctx context.Context, dryRun bool) (snaps, notes []string, err error) {
	layouts, err := s.abandoned()
	for _, other := range layouts {
		snaps = append(snaps, other.Snap.Instance)
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	for !dryRun {
		more, err := s.handBackAbandoned(ctx)
		if notes = append(notes, more...); !errors.Is(err, stored.ErrBusy) || !sleep(ctx, snapHookPoll) {
			return snaps, notes, err
		}
	}
	return snaps, nil, err
}

// Abandoned returns a finding for each snap whose pods nobody restarts, because our
// opt-out file is in force and no daemon runs.
func (s *Node) Abandoned() (findings []report.Finding) {
	layouts, _ := s.abandoned() // A snap that is being refreshed is checked the next time.
	for _, other := range layouts {
		if distro.IsOurOptOut(other.OptOut) {
			findings = append(findings, report.Fail.Because("nothing restarts the pods of snap %s: hook-sync has placed %s, and its daemon is not running", other.Snap.Instance, other.OptOut).
				Then("start the daemon, or give the restart back to the snap"))
		}
	}
	return findings
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
