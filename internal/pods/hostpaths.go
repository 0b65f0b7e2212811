package pods

import (
	"path"
	"slices"
	"strings"
	stdsync "sync"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// pathMatcher tells which pods mount a watched folder. It resolves each path
// once, so its answers do not change during a command.
type pathMatcher struct {
	// defaults are the layout's own watched folders, and listed are the others.
	defaults, listed []string
	// revisions are the current revision's numbered folders.
	revisions []string
	// nextRevision is set if another revision is about to become current.
	nextRevision bool
	resolved     stdsync.Map
}

func newPathMatcher(watched []string, current *snap.Snap, defaults ...string) *pathMatcher {
	m, listed := &pathMatcher{}, slices.Clone(watched)
	for _, folder := range defaults {
		// A folder that is there twice is also listed.
		if i := slices.Index(listed, folder); i >= 0 {
			listed = slices.Delete(listed, i, i+1)
			m.defaults = append(m.defaults, m.bothForms(path.Clean(folder))...)
		}
	}
	for _, folder := range listed {
		m.listed = append(m.listed, m.bothForms(path.Clean(folder))...)
	}
	if current != nil {
		m.revisions = []string{files.Resolve(current.OnHost(current.Data)), files.Resolve(current.OnHost(current.Mount))}
	}
	return m
}

// bothForms gives a path as it is written, and with its links resolved.
func (m *pathMatcher) bothForms(name string) []string {
	target, known := m.resolved.Load(name)
	if !known {
		target, _ = m.resolved.LoadOrStore(name, files.Resolve(name))
	}
	return []string{name, target.(string)}
}

// match gives the first of the pod's host paths that lies in a watched folder, or "".
func (m *pathMatcher) match(p *pod) string {
	if i := slices.IndexFunc(p.hostPaths, m.isWatched); i >= 0 {
		return p.hostPaths[i]
	}
	return ""
}

func (m *pathMatcher) isWatched(name string) bool { return m.isDefault(name) || m.isListed(name) }
func (m *pathMatcher) isDefault(name string) bool { return m != nil && m.isIn(m.defaults, name) }
func (m *pathMatcher) isListed(name string) bool  { return m != nil && m.isIn(m.listed, name) }

func (m *pathMatcher) isIn(folders []string, name string) bool {
	return !m.staysBehind(name) && slices.ContainsFunc(m.bothForms(name), func(form string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return files.Within(form, folder) })
	})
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

// pinned gives the first of the pod's host paths that lies in another numbered revision, or "".
func (m *pathMatcher) pinned(p *pod) string {
	return m.find(p, func(name string) bool {
		return slices.ContainsFunc(m.revisions, func(current string) bool {
			below, ok := strings.CutPrefix(name, path.Dir(current)+"/")
			revision, _, _ := strings.Cut(below, "/")
			return ok && revision != path.Base(current) && snap.IsRevision(revision)
		})
	})
}

func (m *pathMatcher) find(p *pod, wanted func(string) bool) string {
	for _, name := range p.hostPaths {
		if slices.ContainsFunc(m.bothForms(name), wanted) {
			return name
		}
	}
	return ""
}
