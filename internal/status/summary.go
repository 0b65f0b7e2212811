package status

import (
	"encoding/json"
	"time"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Annotation holds a Summary as JSON.
const Annotation = "hook-sync/status"

// Every watcher of Nodes receives the annotation, so it is kept small. The same
// limits apply when it is read, since a node can write anything there.
const (
	maxNames        = 20
	maxReplacements = 5
	maxText         = 200
	maxMessage      = 1000
)

// Summary is what a node says about itself.
type Summary struct {
	Revision string `json:"revision"`
	// PreviousRevision is the one to go back to, if it is known.
	PreviousRevision string `json:"previousRevision,omitempty"`
	// Conflicts are the first of ConflictCount hooks.
	Conflicts     []string `json:"conflicts"`
	ConflictCount int      `json:"conflictCount"`
	// Changes counts the hooks that a sync has still to change.
	Changes int `json:"changes,omitempty"`
	// Overwritten counts the edits that another program replaced.
	Overwritten int `json:"overwritten,omitempty"`
	// Edits is a digest of the operator's edits. It is empty if they are not known.
	Edits string `json:"edits,omitempty"`
	// Error says why the hooks could not be compared.
	Error string `json:"error,omitempty"`

	// FailedHooks are the first of FailedHookCount hooks whose last run failed.
	FailedHooks     []string `json:"failedHooks,omitempty"`
	FailedHookCount int      `json:"failedHookCount,omitempty"`
	// FailedSince is when the hook that has been failing longest began to fail.
	FailedSince time.Time `json:"failedSince,omitzero"`

	RestartPending bool      `json:"restartPending"`
	RestartSince   time.Time `json:"restartSince,omitzero"`
	// RestartBlocked says what holds a pending restart up, if that is known.
	RestartBlocked string `json:"restartBlocked,omitempty"`
	// RestartWaiting is set while the restart only waits for a rollout slot. That is no trouble.
	RestartWaiting string `json:"restartWaiting,omitempty"`
	// StopsRollout is set while a replacement in trouble keeps the node's slot, or a failed hook keeps it from taking one.
	StopsRollout bool `json:"stopsRollout,omitempty"`
	// UnreadyReplacements are the first of UnreadyReplacementCount pods.
	UnreadyReplacements     []string `json:"unreadyReplacements,omitempty"`
	UnreadyReplacementCount int      `json:"unreadyReplacementCount,omitempty"`

	// StaleMounts and StalePods count what the daemon last found on the whole node.
	StaleMounts int `json:"staleMounts,omitempty"`
	StalePods   int `json:"stalePods,omitempty"`
	// MountsChecked is set while a daemon checks the mounts. MountsError says why one that tries to cannot.
	MountsChecked bool   `json:"mountsChecked,omitempty"`
	MountsError   string `json:"mountsError,omitempty"`
}

type annotation struct {
	stored.Header
	// Package is set in a package's own annotation, and Packages in the one that sums them up.
	Package  string   `json:"package,omitempty"`
	Packages []string `json:"packages,omitempty"`
	// By is set if a snap other than the package writes the report. See Node.By.
	By string `json:"by,omitempty"`
	Summary
}

// bounded returns the summary within the annotation's limits.
func (s Summary) bounded() Summary {
	s.ConflictCount = max(s.ConflictCount, len(s.Conflicts))
	s.FailedHookCount = max(s.FailedHookCount, len(s.FailedHooks))
	s.UnreadyReplacementCount = max(s.UnreadyReplacementCount, len(s.UnreadyReplacements))
	s.Conflicts = append([]string{}, firstNames(s.Conflicts, maxNames)...)
	s.FailedHooks, s.UnreadyReplacements = firstNames(s.FailedHooks, maxNames), firstNames(s.UnreadyReplacements, maxReplacements)
	for _, text := range []*string{&s.Revision, &s.PreviousRevision, &s.Edits, &s.Error, &s.RestartBlocked, &s.RestartWaiting, &s.MountsError} {
		*text = report.Clip(*text, maxText)
	}
	s.RestartSince, s.FailedSince = boundedTime(s.RestartSince), boundedTime(s.FailedSince)
	return s
}

// boundedTime drops a time that JSON cannot represent.
func boundedTime(t time.Time) time.Time {
	if t = t.UTC().Truncate(time.Second); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// firstNames returns a copy of a list that is within the annotation's limits.
func firstNames(names []string, most int) []string {
	var first []string
	for _, name := range names[:min(len(names), most)] {
		first = append(first, report.Clip(name, maxText))
	}
	return first
}

func (a annotation) encode() string {
	a.Schema, a.Summary = stored.Schema, a.bounded()
	data, _ := json.Marshal(a)                 // A bounded summary always encodes.
	return string(report.EscapeControls(data)) // kubectl prints an annotation as it is.
}

func decodeAnnotation(text string) (annotation, error) {
	var a annotation
	if err := stored.Decode([]byte(text), &a); err != nil {
		return annotation{}, err
	}
	return a, nil
}
