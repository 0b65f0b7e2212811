package pods

import (
	"os"
	"path"
	"slices"
	"strings"
	stdsync "sync"

	"github.com/hook-sync/hook-sync/internal/config"
)

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// pathMatcher tells which pods mount a watched folder. It resolves each path
// once, so its answers do not change during a command.
type pathMatcher struct {
	watched []string
	// revisions are the current revision's numbered folders.
	revisions []string
	resolved  stdsync.Map
}

func newPathMatcher(watched []string, snap *config.Snap) *pathMatcher {
	m := &pathMatcher{}
	for _, folder := range watched {
		m.watched = append(m.watched, m.spellings(path.Clean(folder))...)
	}
	if snap != nil {
		m.revisions = []string{resolve(snap.Data), resolve(snap.Mount)}
	}
	return m
}

func (m *pathMatcher) spellings(name string) []string {
	target, known := m.resolved.Load(name)
	if !known {
		target, _ = m.resolved.LoadOrStore(name, resolve(name))
	}
	return []string{name, target.(string)}
}

// match gives the first of the pod's host paths that lies in a watched folder, or "".
func (m *pathMatcher) match(p *pod) string {
	return m.find(p, func(name string) bool {
		return slices.ContainsFunc(m.watched, func(folder string) bool { return within(name, folder) })
	})
}

// pinned gives the first of the pod's host paths that lies in another numbered revision, or "".
func (m *pathMatcher) pinned(p *pod) string {
	return m.find(p, func(name string) bool {
		return slices.ContainsFunc(m.revisions, func(current string) bool {
			below, ok := strings.CutPrefix(name, path.Dir(current)+"/")
			revision, _, _ := strings.Cut(below, "/")
			return ok && revision != path.Base(current) && config.IsRevision(revision)
		})
	})
}

func (m *pathMatcher) find(p *pod, wanted func(string) bool) string {
	for _, name := range p.hostPaths {
		if slices.ContainsFunc(m.spellings(name), wanted) {
			return name
		}
	}
	return ""
}

func within(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}

// resolve follows every link in an absolute path. Unlike filepath.EvalSymlinks
// it goes on past what is missing: a pod outlives the folder that it mounted.
func resolve(name string) string {
	if !path.IsAbs(name) {
		return name
	}
	done, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return name
		}
		if path.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return done
}
