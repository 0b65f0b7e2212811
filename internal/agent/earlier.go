package agent

import (
	"path/filepath"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync"
)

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
