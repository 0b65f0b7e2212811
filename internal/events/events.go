// Package events runs the hooks of an event, one pass at a time.
package events

import (
	"path"
	"strings"
)

// The events that a refresh runs.
const (
	PostRefresh = "post-refresh"
	Reconcile   = "reconcile"
)

// Of returns the event that a hook, such as "reconcile.d/10-x", belongs to.
func Of(hook string) string { return strings.TrimSuffix(path.Dir(hook), ".d") }

// Outcome is how the run of a hook ended.
type Outcome string

// The outcomes.
const (
	OK       Outcome = "ok"
	Failed   Outcome = "failed"
	Skipped  Outcome = "skipped"
	WouldRun Outcome = "would-run"
	// Unfinished means that we were stopped, or ran out of time.
	Unfinished Outcome = "unfinished"
)

// Run is what happened to one hook in a pass.
type Run struct {
	Path    string  `json:"path"`
	Outcome Outcome `json:"result"`
	Reason  string  `json:"reason,omitempty"`
	// Output is the end of what the hook printed.
	Output string `json:"output,omitempty"`

	// WaitsForRestart is set if the hook asked to be run again while a restart is
	// pending. The restart reports that by itself, so the hook is not to blame.
	WaitsForRestart bool `json:"waitsForRestart,omitempty"`

	// runAgain is set if the hook exited 75.
	runAgain bool
}

// Bad reports whether the hook failed or did not finish.
func (r Run) Bad() bool { return r.Outcome == Failed || r.Outcome == Unfinished }

// Due reports whether the hook still has to run.
func (r Run) Due() bool { return r.Outcome == Unfinished || r.Reason == reasonBusy || r.runAgain }

// reasonBusy is why a pass that a hook has started skips its hooks. See Pass.lock.
const reasonBusy = "the hooks of this event are already running"

// reasonNotAsked is why a pass of one hook skips the others.
const reasonNotAsked = "another hook was asked for"

// Result is one pass.
type Result struct {
	Runs  []Run    `json:"runs"`
	Notes []string `json:"warnings,omitempty"`
}

// end gives the hooks that have not run an outcome.
func (r *Result) end(outcome Outcome, reason string) {
	for i := range r.Runs {
		if r.Runs[i].Outcome == WouldRun {
			r.Runs[i].Outcome, r.Runs[i].Reason = outcome, reason
		}
	}
}
