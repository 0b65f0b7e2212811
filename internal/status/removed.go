package status

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync"
)

// A package that has been removed cannot take its report off the Node, so the
// next one that reports does. A report that goes by mistake would hide trouble.
// So there has to be a sign of the removal on this machine: a process that cannot
// see the host's folders removes nothing.

// removedPackages names the host packages that have left their state behind, and
// whose shipped hooks are gone.
func (n Node) removedPackages(ctx context.Context) (names []string) {
	for _, p := range config.HostPackages(n.Cluster.Machine.Root) {
		if !isGone(p.Defaults) {
			continue
		}
		// The package may ship its hooks in another folder than the usual one.
		last, err := sync.Last(ctx, sync.Options{Hooks: p.Hooks, State: p.State})
		if err == nil && last.Source != "" && isGone(last.Source) {
			names = append(names, p.Name)
		}
	}
	return names
}

// isAbandoned reports whether nothing will write another package's report again.
func (n Node) isAbandoned(r PackageReport, removedPackages []string) bool {
	// A snap looks after one layout: its own, or that of the snap that it has adopted.
	isReplaced := n.By != "" && (r.Name == n.By || r.by == n.By)
	return r.Name != n.Name && (isReplaced || slices.Contains(removedPackages, r.Name) || n.isRemovedSnap(r.Name) || n.isRemovedSnap(r.by))
}

// isRemovedSnap goes by the snap's data, because "current" is missing during each refresh.
func (n Node) isRemovedSnap(reportName string) bool {
	instance, isSnap := strings.CutPrefix(reportName, config.SnapPrefix)
	data := filepath.Join(n.Cluster.Machine.Root, "var/snap")
	return isSnap && files.Present(data) && isGone(filepath.Join(data, instance))
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
