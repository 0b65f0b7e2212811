package events

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// failuresFolder lies in the state folder. It has two files for each event in which
// a hook has failed, which are written only with that event's lock held. Anyone may
// read EVENT.json. What the hooks printed can hold secrets, so it is kept apart, in
// EVENT.output, which only its owner may read.
const failuresFolder = "failed-hooks"

// Failure is a hook's last failure, and those that came in a row before it.
type Failure struct {
	Path   stored.Text `json:"path"`
	Reason string      `json:"reason"`
	// Since is the time of the first failure in the row.
	Since time.Time `json:"since"`
	// Until is when the hook succeeded again. It is zero while the hook still fails.
	Until time.Time `json:"until,omitzero"`
	// Output is the end of what the hook printed. Only AddOutput sets it.
	Output string `json:"output,omitempty"`
}

type failuresFile struct {
	stored.Header
	Hooks     []Failure `json:"hooks"`
	Recovered []Failure `json:"recovered,omitempty"`
}

type outputFile struct {
	stored.Header
	Hooks map[stored.Text]stored.Text `json:"hooks"`
}

// Failures lists the hooks whose last run failed, in order. It leaves out those
// that have since been removed or disabled. It takes no lock and writes nothing.
func Failures(hooksFolder, state string) ([]Failure, error) {
	return listFailures(hooksFolder, state, func(file failuresFile) []Failure { return file.Hooks })
}

// Recovered is like Failures, for the hooks that have succeeded since they last failed.
func Recovered(hooksFolder, state string) ([]Failure, error) {
	return listFailures(hooksFolder, state, func(file failuresFile) []Failure { return file.Recovered })
}

func listFailures(hooksFolder, state string, pick func(failuresFile) []Failure) ([]Failure, error) {
	names, err := files.Names(afero.NewOsFs(), filepath.Join(state, failuresFolder)+"/")
	var all []Failure
	for _, name := range names {
		event, isOurs := strings.CutSuffix(name, ".json")
		if !isOurs {
			continue
		}
		file, readErr := readOrEmpty[failuresFile](failuresPath(state, event))
		entries, listErr := hooks.List(hooksFolder, event)
		err = errors.Join(err, readErr, listErr)
		for _, f := range pick(file) {
			if slices.Contains(entries, hooks.Entry{Path: string(f.Path)}) {
				all = append(all, f)
			}
		}
	}
	return all, err
}

// AddOutput fills in the output of each failure. For a user who may not read it,
// it stays empty.
func AddOutput(state string, failures []Failure) error {
	for i, f := range failures {
		file, err := readOrEmpty[outputFile](outputPath(state, Of(string(f.Path))))
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		failures[i].Output = string(file.Hooks[f.Path])
	}
	return nil
}

// LastLines returns up to n lines from the end of the output.
func (f Failure) LastLines(n int) []string {
	lines := strings.FieldsFunc(f.Output, func(r rune) bool { return r == '\n' || r == '\r' })
	return lines[max(0, len(lines)-n):]
}

func failuresPath(state, event string) string {
	return filepath.Join(state, failuresFolder, event+".json")
}

func outputPath(state, event string) string {
	return filepath.Join(state, failuresFolder, event+".output")
}

// readOrEmpty counts a damaged file as empty: the next failure writes it again.
func readOrEmpty[T any, P stored.Pointer[T]](path string) (file T, err error) {
	if err = stored.ReadFile(path, P(&file)); stored.Lost(err) {
		return *new(T), nil
	}
	return file, err
}

// recordFailures stores what a pass has found. It writes only what has changed, so
// a hook that fails in the same way at every pass causes one write.
func (p Pass) recordFailures(runs []Run) error {
	path := failuresPath(p.Folders.State, p.Event)
	before, err := readOrEmpty[failuresFile](path)
	if err != nil {
		return err
	}
	after := before.after(runs, time.Now().UTC().Truncate(time.Second))
	if !slices.Equal(before.Hooks, after.Hooks) || !slices.Equal(before.Recovered, after.Recovered) {
		if err := stored.WriteFile(path, &after); err != nil {
			return err
		}
	}
	return p.recordOutput(slices.Concat(after.Hooks, after.Recovered), runs)
}

// recordOutput keeps the last output of each of the failures, and no other.
func (p Pass) recordOutput(failures []Failure, runs []Run) error {
	path := outputPath(p.Folders.State, p.Event)
	before, err := readOrEmpty[outputFile](path)
	if err != nil {
		return err
	}
	after := outputFile{Hooks: map[stored.Text]stored.Text{}}
	for _, f := range failures {
		after.Hooks[f.Path] = before.Hooks[f.Path]
	}
	for _, run := range runs {
		if run.isFailure() {
			after.Hooks[stored.Text(run.Path)] = stored.Text(run.Output)
		}
	}
	if maps.Equal(before.Hooks, after.Hooks) {
		return nil
	}
	data, err := stored.Encode(&after)
	if err != nil {
		return err
	}
	return files.ReplaceFile(path, data, 0o600)
}

// isFailure reports whether the hook is to blame for how it ended.
func (r Run) isFailure() bool { return r.Outcome == Failed && !r.WaitsForRestart }

// after returns what stands after a pass, whose runs name every hook of the event.
// A hook that did not run to its end keeps its last result.
func (before failuresFile) after(runs []Run, now time.Time) (after failuresFile) {
	known := map[string]Failure{}
	for _, f := range slices.Concat(before.Hooks, before.Recovered) {
		known[string(f.Path)] = f
	}
	for _, run := range runs {
		f, hasFailed := known[run.Path]
		wasFailing := hasFailed && f.Until.IsZero()
		switch {
		case run.isFailure() && wasFailing:
			f.Reason = run.Reason
		case run.isFailure():
			f = Failure{Path: stored.Text(run.Path), Reason: run.Reason, Since: now}
		case !hasFailed:
			continue
		case wasFailing && (run.Outcome == OK || run.WaitsForRestart):
			f.Until = now
		}
		if f.Until.IsZero() {
			after.Hooks = append(after.Hooks, f)
		} else {
			after.Recovered = append(after.Recovered, f)
		}
	}
	return after
}
