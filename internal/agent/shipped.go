package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	hooksync "github.com/hook-sync/hook-sync"
	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

// SyncFolders returns the options for the calls that need no shipped tree.
func (s *Node) SyncFolders(waiting func(holder string)) sync.Options {
	o := sync.Options{
		Hooks: s.Hooks, State: s.State, Revision: s.Revision, Merge: s.Sync.Merge, Waiting: waiting,
		RecordEdits: s.RecordsEdits(), RestoreEdits: s.RestoresEdits(),
	}
	if s.IsOutsideSnap() {
		o.OtherWriter = snapHooks{s.Snap.Hooks(), s.Machine().SnapProfile().Hooks.ConfigureStamp, s.watchLock()}
	}
	return o
}

// OpenShipped returns the options for a sync of the layout. The caller closes their
// Shipped tree. It writes nothing.
func (s *Node) OpenShipped(ctx context.Context, waiting func(holder string)) (o sync.Options, err error) {
	o = s.SyncFolders(waiting)
	if s.SnapShipsNoHooks() {
		// With an empty tree and a dry run, every caller finds nothing to do.
		o.Shipped, o.DryRun = &hooks.Tree{}, true
		return o, nil
	}
	_, statErr := os.Lstat(s.Defaults)
	embeds := s.MayEmbed && errors.Is(statErr, fs.ErrNotExist)
	if s.Given.Defaults == "" && (s.Given.Hooks != "" || embeds) {
		if err := s.checkSameSource(ctx, o); err != nil {
			return o, err
		}
	}
	if embeds {
		o.Shipped, err = embedded(ctx, s, o)
	} else {
		o.Shipped, err = hooks.Open(s.Defaults)
	}
	if err == nil && s.Snap != nil {
		o.Earlier = earlier(s)
	}
	return o, err
}

// PlanSync returns what a sync of the layout would do. It writes nothing.
func (s *Node) PlanSync(ctx context.Context, waiting func(holder string)) (*sync.Plan, error) {
	o, err := s.OpenShipped(ctx, waiting)
	if err != nil {
		return nil, err
	}
	defer o.Shipped.Close()
	o.DryRun = true
	return sync.Run(ctx, o)
}

// hasSynced reports whether a sync has read a folder of shipped hooks. In doubt, it has.
func (s *Node) hasSynced() bool {
	last, err := sync.Last(context.Background(), s.SyncFolders(nil))
	return err != nil || last.Source != ""
}

// embedded returns the hooks that are built into the binary. It refuses if the missing
// folder has been synced from: the package is then half removed, and all its hooks
// would be retired.
func embedded(ctx context.Context, s *Node, o sync.Options) (*hooks.Tree, error) {
	last, err := sync.Last(ctx, o)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(last.Source, config.HostDefaults) {
		return nil, hint.With(fmt.Errorf("cannot use the shipped hooks in %q: the folder is gone", s.Defaults),
			"reinstall the package, or name the right folder with --defaults")
	}
	return hooks.Load(hooksync.DefaultHooks())
}

// checkSameSource refuses to go on if --defaults seems to have been forgotten.
// A sync from our own shipped hooks would remove all of the other package's as
// no longer shipped.
func (s *Node) checkSameSource(ctx context.Context, o sync.Options) error {
	last, err := sync.Last(ctx, o)
	if err != nil || !files.Present(last.Source) || files.Same(last.Source, s.Defaults) {
		return err
	}
	// Each revision of a snap has a folder of its own.
	if s.Snap != nil && files.Inside(last.Source, filepath.Dir(s.Snap.Mount)) {
		return nil
	}
	return hint.With(fmt.Errorf("the hooks in %q were last synced from %q, and --defaults is not given", s.Hooks, last.Source),
		"add --defaults %s, or name the folder that takes its place", report.ShellWord(last.Source))
}

// SnapShipsNoHooks reports whether the snap that --snap names has no shipped
// hooks, and never had any. A snap that has lost them is a broken package.
func (s *Node) SnapShipsNoHooks() bool {
	if !s.IsOutsideSnap() || s.Given.Defaults != "" {
		return false
	}
	exists := func(name string) bool {
		_, err := os.Lstat(name)
		return !errors.Is(err, fs.ErrNotExist)
	}
	shipsHooks := func(mount string) bool { return exists(filepath.Join(mount, "default-hooks")) }
	if shipsHooks(s.Snap.Mount) || slices.ContainsFunc(s.Snap.OtherMounts(), shipsHooks) {
		return false
	}
	return !s.hasSynced()
}

// earlier lists what the snap has shipped in other revisions. None of that
// says anything about a tree that is not the snap's own.
func earlier(s *Node) map[string][]sync.Copy {
	const folder = "default-hooks"
	copies := map[string][]sync.Copy{}
	mounts := s.Snap.OtherMounts()
	if s.Given.From != "" {
		mounts = append(mounts, s.Snap.Mount)
	} else if !files.Same(s.Defaults, filepath.Join(s.Snap.Mount, folder)) {
		return copies
	}
	for _, hook := range s.Machine().SnapProfile().Hooks.Shipped() {
		copies[hook.Path] = append(copies[hook.Path], sync.Copy{Kind: sync.File, Sum: hook.Sum, Executable: hook.Executable})
	}
	for _, mount := range mounts {
		tree, err := hooks.Open(filepath.Join(mount, folder))
		if err != nil {
			continue // a revision with no hooks, or broken ones, proves nothing
		}
		for name, hook := range tree.Hooks {
			copies[name] = append(copies[name], sync.Copy{Kind: sync.File, Sum: hook.Sum, Executable: hook.Executable})
		}
		_ = tree.Close()
	}
	return copies
}
