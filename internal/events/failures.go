package events

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// failuresFolder lies in the state folder. It has a file for each event in which
// a hook has failed, which is written only with that event's lock held.
const failuresFolder = "failed-hooks"

// Failure is a hook whose last run failed.
type Failure struct {
	Path stored.Text `json:"path"`
	// Reason and Since are those of the first failure in a row, so that a hook
	// which fails at every pass causes one write.
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

type failuresFile struct {
	stored.Header
	Hooks []Failure `json:"hooks"`
}

// Failures lists the hooks whose last run failed, in order. It leaves out those
// that have since been removed or disabled. It takes no lock and writes nothing.
func Failures(hooksFolder, state string) ([]Failure, error) {
	names, err := files.Names(afero.NewOsFs(), filepath.Join(state, failuresFolder)+"/")
	var all []Failure
	for _, name := range names {
		event, isOurs := strings.CutSuffix(name, ".json")
		if !isOurs {
			continue
		}
		failures, readErr := readFailures(state, event)
		entries, listErr := hooks.List(hooksFolder, event)
		err = errors.Join(err, readErr, listErr)
		for _, f := range failures {
			if slices.Contains(entries, hooks.Entry{Path: string(f.Path)}) {
				all = append(all, f)
			}
		}
	}
	return all, err
}

func failuresPath(state, event string) string {
	return filepath.Join(state, failuresFolder, event+".json")
}

// readFailures counts a damaged file as empty: the next failure writes it again.
func readFailures(state, event string) ([]Failure, error) {
	var file failuresFile
	err := stored.ReadFile(failuresPath(state, event), &file)
	if stored.Lost(err) {
		return nil, nil
	}
	return file.Hooks, err
}

// recordFailures stores what a pass has found, and writes only if that has changed.
func (p Pass) recordFailures(runs []Run) error {
	before, err := readFailures(p.Folders.State, p.Event)
	if err != nil {
		return err
	}
	after := failuresAfter(before, runs, time.Now().UTC().Truncate(time.Second))
	switch file := failuresPath(p.Folders.State, p.Event); {
	case slices.Equal(before, after):
		return nil
	case len(after) == 0:
		return os.Remove(file)
	default:
		return stored.WriteFile(file, &failuresFile{Hooks: after})
	}
}

// failuresAfter returns the failures that stand after a pass. A hook that did not
// run to its end keeps its last result.
func failuresAfter(before []Failure, runs []Run, now time.Time) []Failure {
	var after []Failure
	for _, run := range runs {
		i := slices.IndexFunc(before, func(f Failure) bool { return string(f.Path) == run.Path })
		switch {
		case run.Outcome == OK || run.WaitsForRestart:
		case i >= 0:
			after = append(after, before[i])
		case run.Outcome == Failed:
			after = append(after, Failure{stored.Text(run.Path), run.Reason, now})
		}
	}
	return after
}

// Event returns the event that the hook belongs to.
func (f Failure) Event() string { return strings.TrimSuffix(path.Dir(string(f.Path)), ".d") }
