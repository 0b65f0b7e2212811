package pods

import (
	"path"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// hostPath is a path that a pod mounts, and what it means for a restart.
type hostPath struct {
	name string
	// isDefault and isListed say in which kind of watched folder it lies.
	isDefault, isListed bool
	// inOldRevision means that it names another revision of the snap by its number.
	inOldRevision bool
	// isLeftToHost means that it lies in one of Node.LeftToHost.
	isLeftToHost bool
}

func (h hostPath) isWatched() bool { return h.isDefault || h.isListed }

// firstPath gives the name of the first of the pod's host paths that is wanted, or "".
func (p *pod) firstPath(wanted func(hostPath) bool) string {
	if i := slices.IndexFunc(p.hostPaths, wanted); i >= 0 {
		return p.hostPaths[i].name
	}
	return ""
}

func (p *pod) watchedPath() string { return p.firstPath(hostPath.isWatched) }
func (p *pod) pathLeftToHost() string {
	return p.firstPath(func(h hostPath) bool { return h.isLeftToHost })
}

func (p *pod) oldRevisionPath() string {
	return p.firstPath(func(h hostPath) bool { return h.inOldRevision })
}

// pathMatcher tells which pods mount a watched folder. It resolves each path
// once, so its answers do not change during a command.
type pathMatcher struct {
	// defaults are the layout's own watched folders, and listed are the others.
	defaults, listed []string
	leftToHost       []string
	// revisions are the current revision's numbered folders.
	revisions []string
	// nextRevision is set if another revision is about to become current.
	nextRevision bool
	known        map[string]hostPath
}

func newPathMatcher(local Node) *pathMatcher {
	var defaults []string
	listed := slices.Clone(local.HostPaths)
	for _, folder := range local.DefaultPaths {
		// A folder that is there twice is also listed.
		if i := slices.Index(listed, folder); i >= 0 {
			listed, defaults = slices.Delete(listed, i, i+1), append(defaults, folder)
		}
	}
	m := &pathMatcher{
		defaults: bothForms(defaults...), listed: bothForms(listed...), leftToHost: bothForms(local.LeftToHost...),
		nextRevision: local.NextRevision, known: map[string]hostPath{},
	}
	if s := local.Snap; s != nil {
		m.revisions = []string{files.Resolve(s.OnHost(s.Data)), files.Resolve(s.OnHost(s.Mount))}
	}
	return m
}

// bothForms gives each path as it is written, and with its links resolved.
func bothForms(names ...string) (forms []string) {
	for _, name := range names {
		forms = append(forms, path.Clean(name), files.Resolve(path.Clean(name)))
	}
	return forms
}

// of lists each hostPath volume of some containers, alone and with each subPath.
func (m *pathMatcher) of(containers []mounts.Container) (paths []hostPath) {
	for _, c := range containers {
		for _, mount := range c.Mounts {
			for _, name := range []string{mount.Volume, mount.Path()} {
				if found := m.match(name); !slices.Contains(paths, found) {
					paths = append(paths, found)
				}
			}
		}
	}
	return paths
}

func (m *pathMatcher) match(name string) hostPath {
	found, known := m.known[name]
	if known {
		return found
	}
	found.name = name
	for _, form := range bothForms(name) {
		holdsIt := func(folder string) bool { return files.Within(form, folder) && !m.staysBehind(name) }
		found.isDefault = found.isDefault || slices.ContainsFunc(m.defaults, holdsIt)
		found.isListed = found.isListed || slices.ContainsFunc(m.listed, holdsIt)
		found.isLeftToHost = found.isLeftToHost || slices.ContainsFunc(m.leftToHost, holdsIt)
		found.inOldRevision = found.inOldRevision || slices.ContainsFunc(m.revisions, func(current string) bool {
			below, ok := strings.CutPrefix(form, path.Dir(current)+"/")
			revision, _, _ := strings.Cut(below, "/")
			return ok && revision != path.Base(current) && snap.IsRevision(revision)
		})
	}
	m.known[name] = found
	return found
}

// staysBehind reports whether a path leads into the present revision by its number,
// while "current" is about to move on.
func (m *pathMatcher) staysBehind(name string) bool {
	if !m.nextRevision {
		return false
	}
	target, links := files.ResolveLinks(name)
	return slices.ContainsFunc(m.revisions, func(folder string) bool {
		return files.Within(target, folder) && !slices.Contains(links, path.Join(path.Dir(folder), "current"))
	})
}
