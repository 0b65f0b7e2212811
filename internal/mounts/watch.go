package mounts

import (
	"maps"
	"slices"
	"time"
)

const (
	// rescanEvery is how often every process is read again. In between, a process
	// that took over the number of another goes unnoticed.
	rescanEvery = 5 * time.Minute
	// The kubelet reports a container's ID some time after starting it. Until it
	// has, the pods are listed again after a pause that doubles. After the longest
	// pause, the container is taken for one that will never be reported.
	firstPause   = 2 * time.Second
	longestPause = 64 * time.Second
	// Until the watcher has seen the process of one listed container, it may be unable
	// to see any. It then asks this often whether there are containers that it misses.
	askEvery = time.Minute
)

// Watcher follows the mounts of a node's containers at little cost. It notices
// a new container in /proc and a changed path with stat, so it needs the list of
// pods only when a container has started. inotify would miss a link that moves
// higher up, and any new mount. The zero value is ready.
type Watcher struct {
	processes Processes
	inspector Inspector
	rescanAt  time.Time
	// podOf has each container that has a process, with its pod's UID if it has one.
	podOf map[string]string

	// containers are those of the last list. unlisted are the IDs that the next one should have.
	containers []Container
	unlisted   map[string]bool
	listAt     time.Time
	pause      time.Duration
	outdated   bool
	// seesContainers is set once a listed container has had a process.
	seesContainers bool
	askAt          time.Time
	listErr        error

	paths    map[string]pathState
	findings []Finding
}

// pathState is what a host path leads to, and when the watcher first saw that.
type pathState struct {
	identity
	since time.Time
}

// Check returns the findings as of now. Once it has seen a container, it calls list
// only if one is not in the last list, or after ListAgain. If that fails, it still
// checks the containers that it knows.
func (w *Watcher) Check(now time.Time, list func() ([]Container, error)) ([]Finding, error) {
	changed, err := w.followProcesses(now)
	if err != nil {
		return nil, err
	}
	if w.outdated || len(w.unlisted) > 0 && !now.Before(w.listAt) || !w.seesContainers && !now.Before(w.askAt) {
		changed, w.askAt = true, now.Add(askEvery)
		w.listErr = w.relist(now, list)
	} else if w.seesContainers && len(w.unlisted) == 0 {
		w.listErr = nil // What the list was needed for has gone.
	}
	if pathChanged := w.followPaths(now); changed || pathChanged {
		w.inspect()
	}
	return w.findings, w.listErr
}

// inspect leaves out the containers that have ended, if it can tell which those are.
func (w *Watcher) inspect() {
	w.inspector.Processes, w.inspector.host = &w.processes, readHost(&w.inspector.prober)
	running := slices.DeleteFunc(slices.Clone(w.containers), func(c Container) bool { return len(w.processes.byContainer[c.ID]) == 0 })
	w.seesContainers = w.inspector.host.err == nil && (w.seesContainers || len(running) > 0)
	if !w.seesContainers {
		running = w.containers
	}
	w.findings = w.inspector.Inspect(running)
}

// ListAgain makes the next check list the pods, because they are known to have changed.
func (w *Watcher) ListAgain() { w.outdated = true }

// UnchangedFor returns how long a finding's host path has led to the same thing.
func (w *Watcher) UnchangedFor(f Finding, now time.Time) time.Duration {
	return now.Sub(w.paths[f.HostPath].since)
}

// followProcesses reports whether a container may have started or ended.
func (w *Watcher) followProcesses(now time.Time) (changed bool, err error) {
	if !now.Before(w.rescanAt) {
		w.processes, w.rescanAt, changed = Processes{}, now.Add(rescanEvery), true
	}
	if err := w.processes.Scan(); err != nil {
		return false, err
	}
	podOf, unlisted := map[string]string{}, map[string]bool{}
	for id := range w.processes.byContainer {
		podOf[id] = w.podOf[id]
		// A container's process exists a moment before its mounts do.
		if podOf[id] == "" && w.processes.justRead[id] {
			podOf[id] = w.processes.podOf(id)
		}
		started := podOf[id] != w.podOf[id] && !w.isListed(id)
		if started {
			w.listAt, w.pause = now, 0
		}
		if started || w.unlisted[id] {
			unlisted[id] = true
		}
	}
	changed = changed || !maps.Equal(podOf, w.podOf)
	w.podOf, w.unlisted = podOf, unlisted
	return changed, nil
}

func (w *Watcher) isListed(id string) bool {
	return slices.ContainsFunc(w.containers, func(c Container) bool { return c.ID == id && c.Running })
}

func (w *Watcher) relist(now time.Time, list func() ([]Container, error)) error {
	containers, err := list()
	if err != nil {
		return err
	}
	first := w.containers == nil
	w.containers = append([]Container{}, containers...)
	maps.DeleteFunc(w.unlisted, func(id string, _ bool) bool {
		// A pod that ran before we did and is not listed will never be: it is a
		// static pod with no mirror, or belongs to another kubelet.
		podIsListed := slices.ContainsFunc(containers, func(c Container) bool { return c.kubeletUID == w.podOf[id] })
		return w.isListed(id) || first && !podIsListed || w.pause >= longestPause
	})
	w.pause = max(min(2*w.pause, longestPause), firstPause)
	w.listAt, w.outdated = now.Add(w.pause), false
	return nil
}

// followPaths reports whether any host path leads to something new.
func (w *Watcher) followPaths(now time.Time) (changed bool) {
	paths := make(map[string]pathState, len(w.paths))
	for _, c := range w.containers {
		for _, m := range c.Mounts {
			name := m.Path()
			if _, done := paths[name]; done {
				continue
			}
			state, known := w.paths[name]
			if current, _ := w.inspector.prober.identify(name); !known || current != state.identity {
				state, changed = pathState{current, now}, true
			}
			paths[name] = state
		}
	}
	w.paths = paths
	return changed
}
