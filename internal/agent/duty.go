package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	stdsync "sync"

	"golang.org/x/sys/unix"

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
	restartHook
	// off says why hook-sync restarts nothing, even if a hook asks it to.
	off string
}

// restartHook is the snap's own restart hook, and what the operator has made of it.
type restartHook struct {
	hook      string
	hookState sync.HookState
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
	var err error
	if plan != nil {
		d.restartHook = s.restartHookAfter(plan)
	} else if d.restartHook, err = s.readRestartHook(ctx); err != nil {
		return duty{by: status.ByUnknown, off: "the snap's hooks cannot be compared: " + err.Error()}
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

func (s *Node) restartHookAfter(plan *sync.Plan) (found restartHook) {
	for _, hook := range s.Machine().SnapProfile().Hooks.RestartHooks {
		if found.hookState == sync.NotShipped {
			found = restartHook{hook, plan.Leaves(hook)}
		}
	}
	return found
}

// restartHookCache spares a daemon hashing every hook several times in each pass.
type restartHookCache struct {
	mu    stdsync.Mutex
	key   string
	found restartHook
}

// withOneCache makes the settings of all of a daemon's passes share a cache.
func withOneCache(settings func() (*Node, error)) func() (*Node, error) {
	cache := new(restartHookCache)
	return func() (*Node, error) {
		s, err := settings()
		if err != nil {
			return nil, err
		}
		return &Node{Settings: s.Settings, cache: cache}, nil
	}
}

// readRestartHook plans a sync, unless nothing that decides about the hook has changed since the last plan.
func (s *Node) readRestartHook(ctx context.Context) (restartHook, error) {
	cache := cmp.Or(s.cache, new(restartHookCache))
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if key := s.restartHookKey(); key != cache.key {
		plan, err := s.PlanSync(ctx, nil)
		if err != nil {
			return restartHook{}, err
		}
		cache.key, cache.found = key, s.restartHookAfter(plan)
	}
	return cache.found, nil
}

// restartHookKey changes with the hook's file, the sync's records and each run of the snap's configure hook.
func (s *Node) restartHookKey() string {
	profile := s.Machine().SnapProfile().Hooks
	watched := []string{s.stateFile("state.json"), profile.ConfigureStamp}
	key := fmt.Sprintln(s.Defaults, s.RestoresEdits())
	for _, hook := range profile.RestartHooks {
		file := filepath.Join(s.Hooks, hook)
		watched = append(watched, file)
		key += fmt.Sprintln(files.IsOpenForWriting(file)) // A change is no edit until the file is closed.
	}
	for _, file := range watched {
		var link, target unix.Stat_t
		_, _ = unix.Lstat(file, &link), unix.Stat(file, &target) // A missing file has a key of its own.
		key += fmt.Sprintln(link.Ino, target.Ino, target.Ctim, target.Mode, target.Size)
	}
	return key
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
	n.Store = unaskedStore{s.newStore()}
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
	return &Node{Settings: other}, err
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
