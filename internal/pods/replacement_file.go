package pods

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/stored"
)

// workloadFile is the stored list of the workloads whose replacements are awaited.
// Unlike a round, it also serves a restart by hand, and outlasts the next refresh.
type workloadFile struct {
	stored.Header
	Workloads []*workload `json:"workloads"`
}

// Validate refuses a list that has a null in it.
func (f *workloadFile) Validate() error {
	if slices.Contains(f.Workloads, nil) {
		return errors.New("a workload is missing")
	}
	return nil
}

func workloadPath(state string) string { return filepath.Join(state, "replacements.json") }

// readWorkloads returns an empty list if both the file and its copy are lost.
func readWorkloads(state string) ([]*workload, error) {
	file, _, err := stored.ReadOrCopy[workloadFile](workloadPath(state))
	if stored.Lost(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return file.Workloads, nil
}

// LastReplacements gives the replacements that were not Ready at the last look. It
// takes no lock and opens no connection.
func LastReplacements(state string, now time.Time) []Replacement {
	workloads, _ := readWorkloads(state) // A restart reports a file that it cannot read.
	return unready(workloads, now)
}

// StartingReplacement describes a replacement that was not Ready at the last look.
// It returns "" if there is none, or if one is taking too long.
func StartingReplacement(state string, now time.Time) string {
	workloads, _ := readWorkloads(state) // A restart reports a file that it cannot read.
	return starting(workloads, now)
}

// replacements follows the workloads during one command.
type replacements struct {
	state string
	cache *podCache

	mu        stdsync.Mutex
	workloads []*workload
	// unsaved is set once the file could not be written. The list in memory then counts.
	unsaved bool
}

// update applies a change to the stored list, which other restarts may be changing too.
// If the list cannot be stored, the change still holds for this command.
func (rs *replacements) update(ctx context.Context, change func([]*workload) []*workload) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	release, err := stored.Lock{State: rs.state, Name: "replacements", Wait: cleanupTime}.Take(ctx)
	if err == nil {
		defer release()
	}
	if err == nil && !rs.unsaved {
		rs.workloads, err = readWorkloads(rs.state)
	}
	rs.workloads = change(rs.workloads)
	rs.lookLocked()
	if err == nil {
		err = stored.WriteWithCopy(workloadPath(rs.state), &workloadFile{Workloads: rs.workloads})
	}
	rs.unsaved = err != nil
	return err
}

// save stores the list as it is now. If that fails, the next look finds the same again.
func (rs *replacements) save(ctx context.Context) {
	_ = rs.update(ctx, func(same []*workload) []*workload { return same })
}

// look brings the list in memory up to date. It returns what the first workload
// that is wanted waits for, or "" if none waits. With nil, all are wanted.
func (rs *replacements) look(wanted func(*workload) bool) string {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.lookLocked()
	for _, w := range rs.workloads {
		if what := w.waitsFor(time.Now()); what != "" && (wanted == nil || wanted(w)) {
			return what
		}
	}
	return ""
}

func (rs *replacements) lookLocked() {
	present := rs.cache.snapshot()
	pods := present.sorted()
	for _, w := range rs.workloads {
		// A restart by hand may see only one namespace.
		if namespace := rs.cache.query.Namespace; namespace == "" || namespace == w.Namespace {
			w.look(pods, present, time.Now().UTC())
		}
	}
}
