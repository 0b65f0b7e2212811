package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	hooksync "github.com/hook-sync/hook-sync"
	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/sync"
)

// restartHookPath is the hook with which a package does the restart itself.
const restartHookPath = "reconcile.d/10-pods-restart"

// duty says who does a pending restart on this node.
type duty struct {
	by status.Restarter
	// hook is the snap's own restart hook, and hookState what the operator has made of it.
	hook      string
	hookState sync.HookState
	// off says why hook-sync restarts nothing, even if a hook asks it to.
	off string
}

// duty goes by the hooks as a plan of the sync leaves them. With nil, it makes that plan if it needs one.
func (s *Node) duty(ctx context.Context, plan *sync.Plan) (d duty) {
	d.off = s.switchedOff()
	machine := s.Machine()
	if !machine.RunsOwnHooks() {
		shipsHook := files.Present(filepath.Join(s.Defaults, restartHookPath))
		if shipsHook || s.Package == "" && len(s.ManifestPaths) == 0 && !s.SnapShipsNoHooks() {
			d.by = status.ByHook
		}
		return d
	}
	if plan == nil {
		var err error
		if plan, err = s.PlanSync(ctx, nil); err != nil {
			return duty{by: status.ByUnknown, off: "the snap's hooks cannot be compared: " + err.Error()}
		}
	}
	for _, hook := range machine.SnapProfile().Hooks.RestartHooks {
		if d.hookState == sync.NotShipped {
			d.hook, d.hookState = hook, plan.Leaves(hook)
		}
	}
	switch {
	case d.hookState == sync.Disabled || d.hookState == sync.Deleted:
		d.off = d.hook + " is disabled or deleted"
	case s.isOptedOut():
	case d.hookState == sync.Edited && machine.IsWorker():
		d.by = status.ByOperator
	case d.hookState == sync.Edited:
		d.by = status.ByEditedHook
	case !machine.RestartsForSnap():
		d.by = status.BySnap
	}
	return d
}

// describe adds the duty to the status of a restart.
func (d duty) describe(r *status.Restart) {
	r.By, r.Hook = d.by, d.hook
	if !d.by.IsOther() {
		r.Off = d.off
	}
}

// unaskedPodNode is for a restart that hook-sync begins by itself. Such a restart stops as
// soon as the operator edits the snap's restart hook. One that they ask for does not.
func (s *Node) unaskedPodNode() pods.Node {
	n := s.PodNode()
	n.Store = unaskedStore{store{s}}
	return n
}

type unaskedStore struct{ store }

func (s unaskedStore) Obstacles(ctx context.Context) pods.Obstacles {
	obstacles := s.store.Obstacles(ctx)
	if d := s.duty(ctx, nil); obstacles.Off == "" && d.hookState == sync.Edited {
		obstacles.Off = d.hook + " has been edited"
	}
	return obstacles
}

// switchedOff says why the settings rule a restart out, or is empty.
func (s *Node) switchedOff() string {
	switch {
	case s.ConfigErr != nil:
		return "the config is not valid"
	case !s.Restart.Enabled:
		return "restart.enabled is false"
	case s.ManifestErr != nil:
		return "the shipped manifest, which lists the host paths, cannot be used: " + s.ManifestErr.Error()
	case s.Package != "" && !files.Present(s.Defaults):
		return "the package's shipped hooks are gone from " + s.Defaults
	case s.isOptedOut():
		return s.OptOut + " exists"
	}
	return ""
}

// isOptedOut reports whether the opt-out file is meant for us. Our own is meant for the
// snap's hook, and so for any hook-sync that runs inside the snap.
func (s *Node) isOptedOut() bool {
	return s.OptOut != "" && files.Present(s.OptOut) && (!s.IsOutsideSnap() || !distro.IsOurOptOut(s.OptOut))
}

// otherSnap returns the layout of another snap on this machine.
func (s *Node) otherSnap(instance string) (*Node, error) {
	other, err := config.Resolve(config.Flags{Root: s.Given.Root, Snap: instance}, config.Process{})
	return &Node{other}, err
}

// SnapAboutToRestart returns an error if a snap's own hook is about to restart this node's
// pods, so that a restart from outside that snap would be a second one.
func (s *Node) SnapAboutToRestart() error {
	layouts := []*Node{s}
	for _, p := range s.Machine().OtherSnapsWithHooks() {
		if other, err := s.otherSnap(p.Snap); err == nil {
			layouts = append(layouts, other)
		}
	}
	for _, n := range layouts {
		machine := n.Machine()
		if !machine.RunsOwnHooks() || machine.IsWorker() || files.Present(n.OptOut) {
			continue
		}
		profile := machine.SnapProfile()
		for _, hook := range profile.Hooks.RestartHooks {
			if files.Present(profile.Hooks.MarkerOf(hook)) && n.runsAsShipped(hook) {
				return hint.With(fmt.Errorf("%s is about to restart this node's pods itself", profile.Name),
					"wait until it has removed %s; if hook-sync's daemon looks after that snap, hook-sync does the restart", profile.Hooks.MarkerOf(hook))
			}
		}
	}
	return nil
}

// runsAsShipped reports whether an installed hook is enabled, and is a copy that the snap has shipped.
func (s *Node) runsAsShipped(hook string) bool {
	installed := filepath.Join(s.Hooks, hook)
	if info, err := os.Stat(installed); err != nil || info.Mode()&0o100 == 0 {
		return false
	}
	sum, err := sumOf(installed)
	shipped, _ := sumOf(filepath.Join(s.Defaults, hook))
	return err == nil && (sum == shipped || slices.ContainsFunc(earlier(s)[hook], func(c sync.Copy) bool { return c.Sum == sum }))
}

func sumOf(file string) (hooks.Sum, error) {
	text, err := files.ReadPath(file, hookfile.MaxSize)
	return sha256.Sum256(text), err
}

// restartHooks returns the enabled hooks that may do the restart, as a plan leaves them.
// ours is set if one of them is known to, because it is a copy of the hook that we ship.
func (s *Node) restartHooks(plan *sync.Plan) (found []string, ours bool) {
	text, err := fs.ReadFile(hooksync.DefaultHooks(), restartHookPath)
	entries, listErr := plan.Event(events.Reconcile)
	if errors.Join(err, listErr) != nil {
		return nil, false
	}
	for _, e := range entries {
		folder := s.Hooks
		if plan.Leaves(e.Path) == sync.Untouched {
			folder = s.Defaults
		}
		sum, err := sumOf(filepath.Join(folder, e.Path))
		switch {
		case e.Skip != "":
		case sum == sha256.Sum256(text), errors.Is(err, fs.ErrNotExist) && s.MayEmbed && e.Path == restartHookPath:
			return []string{e.Path}, true
		case e.Path == restartHookPath || plan.Leaves(restartHookPath) == sync.NotShipped:
			found = append(found, e.Path)
		}
	}
	return found, false
}
