package agent

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// LastReport is the report of the last refresh that changed something or failed.
// snapd drops the output of a hook that succeeds, so this is all that is left.
type LastReport struct {
	stored.Header
	Time     time.Time      `json:"time"`
	Revision string         `json:"revision,omitempty"`
	Hooks    []sync.Item    `json:"hooks,omitempty"`
	Runs     []events.Run   `json:"runs,omitempty"`
	Pods     []pods.Outcome `json:"pods,omitempty"`
	Notes    []string       `json:"warnings,omitempty"`
	Failures []string       `json:"failures,omitempty"`
}

func lastReportFile(s *Node) string { return filepath.Join(s.State, "last-refresh.json") }

// Last returns the kept report, or nil if there is none.
func Last(s *Node) (*LastReport, error) {
	kept := new(LastReport)
	if err := stored.ReadFile(lastReportFile(s), kept); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return kept, nil
}

// saveReport stores the report as the LastReport, unless it has nothing to tell.
func (j *job) saveReport(ctx context.Context) {
	r := j.report
	changed := r.hooksOrRevisionChanged()
	if !changed && len(r.Pods) == 0 && len(r.Failures) == 0 && !slices.ContainsFunc(r.Runs, events.Run.Bad) && !j.hasNewNote() {
		return
	}
	kept := &LastReport{
		Time: time.Now().UTC().Truncate(time.Second), Revision: r.Revision, Pods: r.Pods, Notes: r.Notes, Failures: r.Failures,
		Hooks: slices.DeleteFunc(slices.Clone(r.Items), func(item sync.Item) bool { return item.Action == sync.None }),
	}
	// A hook's output may hold secrets, and anyone may read this file.
	for _, run := range r.Runs {
		run.Output = ""
		if run.Outcome != events.Skipped {
			kept.Runs = append(kept.Runs, run)
		}
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if err := j.writeLastReport(ctx, kept, changed); err != nil {
		r.Notes = append(r.Notes, "cannot save this report: "+err.Error())
	}
}

// hasNewNote reports whether the report warns of something that the kept one does not.
func (j *job) hasNewNote() bool {
	if len(j.report.Notes) == 0 {
		return false
	}
	last, _ := Last(j.Settings)
	return last == nil || slices.ContainsFunc(j.report.Notes, func(note string) bool { return !slices.Contains(last.Notes, note) })
}

func (j *job) writeLastReport(ctx context.Context, kept *LastReport, changed bool) error {
	release, err := j.tracker.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	switch last, err := Last(j.Settings); {
	case errors.Is(err, stored.ErrDamaged):
		aside, asideErr := stored.SetAside(afero.NewOsFs(), lastReportFile(j.Settings))
		if asideErr != nil {
			return asideErr
		}
		j.report.Notes = append(j.report.Notes, err.Error()+"; it was set aside as "+aside)
	case err != nil:
		return err
	case last != nil && !changed && last.Revision == kept.Revision:
		// snapd calls us three times for one refresh. What the first call did
		// must outlast a later one that only found the API server down.
		const maxNotes = 100
		notes := slices.DeleteFunc(last.Notes, func(note string) bool { return slices.Contains(kept.Notes, note) })
		kept.Hooks, kept.Notes = last.Hooks, append(notes[max(0, len(notes)-maxNotes):], kept.Notes...)
		for _, run := range slices.Backward(last.Runs) {
			if !slices.ContainsFunc(kept.Runs, func(again events.Run) bool { return again.Path == run.Path }) {
				kept.Runs = slices.Insert(kept.Runs, 0, run)
			}
		}
	}
	return stored.WriteFile(lastReportFile(j.Settings), kept)
}
