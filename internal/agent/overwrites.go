package agent

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/snap"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// RecordsEdits reports whether edits are saved in case another program
// overwrites them. Any snap that we look after from outside might.
func (s *Node) RecordsEdits() bool { return s.IsOutsideSnap() || s.RestoresEdits() }

// RestoresEdits reports whether an overwrite is reversed. Unless the config
// says, it is for a distribution that is known to overwrite its hooks. With a bad
// config we cannot know what the operator wants, and the restore waits for a good one.
func (s *Node) RestoresEdits() bool {
	if s.Sync.RestoreEdits != nil {
		return *s.Sync.RestoreEdits
	}
	return s.ConfigErr == nil && s.IsOutsideSnap() && s.Machine().SnapProfile().Hooks.Overwrites
}

// snapHooks are the hooks of a snap that we look after from outside. They are the sync's OtherWriter.
type snapHooks struct {
	*snap.Hooks
	stampFolder string
	watchLock   stored.Lock
}

// Stamp is the ctime of the profile's ConfigureStamp.
func (h snapHooks) Stamp() int64 {
	var st unix.Stat_t
	if unix.Stat(h.stampFolder, &st) != nil {
		return 0
	}
	return st.Ctim.Nano()
}

// IsWatched only shares the lock, so that two commands do not take each other for the daemon.
func (h snapHooks) IsWatched() bool {
	release, err := h.watchLock.Share(context.Background())
	if err == nil {
		release()
	}
	return errors.Is(err, stored.ErrBusy)
}

// watchLock is held by a daemon for as long as none of the snap's hooks has run unnoticed.
func (s *Node) watchLock() stored.Lock { return stored.Lock{State: s.State, Name: "watch"} }

// Restore reverses an overwrite, so that no shipped copy runs in place of an edit. It
// returns nil if there is none to reverse, and has then written nothing.
func (s *Node) Restore(ctx context.Context, dryRun bool, waiting func(holder string)) (*sync.Plan, error) {
	if !s.RestoresEdits() {
		return nil, nil
	}
	o, err := s.OpenShipped(ctx, waiting)
	if err != nil {
		return nil, hint.Mark(ErrNotCompared, err)
	}
	defer o.Shipped.Close()
	preview := o
	preview.DryRun = true
	plan, err := sync.Restore(ctx, preview)
	switch {
	case err != nil:
		return nil, hint.Mark(ErrNotCompared, err)
	case plan.Changes() == 0:
		return nil, nil
	case dryRun:
		return plan, nil
	}
	return sync.Restore(ctx, o)
}

// ErrNotCompared is in the error of a Restore that could not find out whether there was an overwrite.
var ErrNotCompared = errors.New("the hooks were not compared")

// NotAdopted returns a finding for each distribution on this machine that ships
// hooks, if no snap was named. It says how to look after those hooks.
func (s *Node) NotAdopted() (findings []report.Finding) {
	if s.IsOutsideSnap() {
		return nil
	}
	for _, p := range s.Machine().OtherSnapsWithHooks() {
		see := s.Process.Command() + " --snap " + p.Snap + " status"
		if s.Given.Root != "" {
			see += " --root " + report.ShellWord(s.Given.Root)
		}
		status, how := report.Warn, fmt.Sprintf("to adopt it, set HOOK_SYNC_SNAP=%s for the daemon's unit; to see its hooks, run", p.Snap)
		switch other, err := config.Resolve(config.Flags{Root: s.Given.Root, Snap: p.Snap}, config.Process{}); {
		case err == nil && files.Present(other.State): // It has been adopted already.
			status, how = report.OK, "to see them, run"
		case s.runsInSnap():
			how = fmt.Sprintf(`to adopt it, run "snap set %s snap=%s"; to see its hooks first, run`, s.Snap.Instance, p.Snap)
		}
		findings = append(findings, status.Because("%s is on this machine, and its hooks are not among these", p.Name).Then("%s", how).Run(see))
	}
	return findings
}
