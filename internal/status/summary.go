package status

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/edits"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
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
	// PreviousRevision is the one to go back to, if it is known. After a revert it is Revision.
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

// Several packages on one node may use hook-sync. Each has an annotation of its
// own, which no other writes. Annotation and the HooksInSync condition sum them up.
const packagePrefix = "status.hook-sync/"

// PackageReport is what one package says about itself.
type PackageReport struct {
	Name string `json:"name"`
	// Problems is empty if the package needs no attention.
	Problems []string `json:"problems"`
	Summary

	// key is that of the annotation, and by is annotation.By.
	key, by string
	// unreadable says why Summary is empty.
	unreadable error
}

// annotationKey returns the key of a package's own annotation. A name that
// Kubernetes would not accept in a key, such as "libc++", is replaced by a checksum.
func annotationKey(name string) string {
	if key := packagePrefix + name; len(validation.IsQualifiedName(key)) == 0 {
		return key
	}
	return fmt.Sprintf("%spackage-%.8x", packagePrefix, sha256.Sum256([]byte(name)))
}

// packageReports returns the reports among a Node's annotations, the main one first.
func packageReports(annotations map[string]string) []PackageReport {
	reports := []PackageReport{}
	for key, text := range annotations {
		name, isPackage := strings.CutPrefix(key, packagePrefix)
		if !isPackage {
			continue
		}
		a, err := decodeAnnotation(text)
		r := PackageReport{Name: report.Clip(cmp.Or(a.Package, name), maxText), Summary: a.bounded(), key: key, by: a.By, unreadable: err}
		r.Problems = r.problems()
		reports = append(reports, r)
	}
	slices.SortFunc(reports, func(a, b PackageReport) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name))
	})
	return reports
}

// rank puts first the package whose revision stands for the node's. That is a
// snap which hook-sync looks after, or else hook-sync itself.
func (r PackageReport) rank() int {
	switch {
	case r.IsHostPackage():
		return 2
	case r.Name == config.OwnPackage || r.Name == config.SnapPrefix+config.OwnPackage:
		return 1
	}
	return 0
}

// IsHostPackage reports whether this is the report of a host package other than hook-sync.
func (r PackageReport) IsHostPackage() bool {
	return r.Name != "" && r.Name != config.OwnPackage && !strings.HasPrefix(r.Name, config.SnapPrefix)
}

// problems lists why the package needs attention.
func (r PackageReport) problems() []string {
	problems := []string{}
	add := func(text string) { problems = append(problems, report.Clip(text, maxText)) }
	switch hooks := r.condition(1); {
	case errors.Is(r.unreadable, stored.ErrNewer):
		add("report of a later release")
	case r.unreadable != nil:
		add("unreadable report")
	case hooks.Status != corev1.ConditionTrue:
		add(hooks.Message)
	}
	if r.FailedHookCount > 0 {
		add(report.Count(r.FailedHookCount, "failed hook") + ": " + report.Some(r.FailedHooks, 1, r.FailedHookCount))
	}
	if r.RestartPending && r.RestartBlocked != "" {
		add("restart blocked: " + r.RestartBlocked)
	} else if r.RestartPending && r.RestartWaiting == "" {
		add("restart pending")
	}
	if r.UnreadyReplacementCount > 0 {
		add("replacement not Ready: " + report.Some(r.UnreadyReplacements, 1, r.UnreadyReplacementCount))
	}
	return problems
}

// sumUp returns one summary in which the trouble of every package shows.
func sumUp(reports []PackageReport) (sum Summary) {
	for i, r := range reports {
		if i == 0 {
			sum.Revision, sum.PreviousRevision = r.Revision, r.PreviousRevision
		}
		sum = sum.plus(r.Summary)
	}
	return sum.bounded()
}

// plus adds another package's summary. Each field of Summary but the revisions belongs here.
func (s Summary) plus(other Summary) Summary {
	s.Conflicts = slices.Concat(s.Conflicts, other.Conflicts)
	s.ConflictCount += other.ConflictCount
	s.Changes += other.Changes
	s.Overwritten += other.Overwritten
	// Each package's daemon counts the mounts of the whole node.
	s.StaleMounts, s.StalePods = max(s.StaleMounts, other.StaleMounts), max(s.StalePods, other.StalePods)
	s.MountsChecked, s.MountsError = s.MountsChecked || other.MountsChecked, cmp.Or(s.MountsError, other.MountsError)
	s.FailedHooks = slices.Concat(s.FailedHooks, other.FailedHooks)
	s.FailedHookCount += other.FailedHookCount
	s.Error = cmp.Or(s.Error, other.Error)
	s.RestartPending = s.RestartPending || other.RestartPending
	s.StopsRollout = s.StopsRollout || other.StopsRollout
	s.RestartBlocked = cmp.Or(s.RestartBlocked, other.RestartBlocked)
	s.RestartWaiting = cmp.Or(s.RestartWaiting, other.RestartWaiting)
	s.UnreadyReplacements = slices.Concat(s.UnreadyReplacements, other.UnreadyReplacements)
	s.UnreadyReplacementCount += other.UnreadyReplacementCount
	s.RestartSince, s.FailedSince = earliest(s.RestartSince, other.RestartSince), earliest(s.FailedSince, other.FailedSince)
	if s.Edits == "" || s.Edits == edits.None {
		s.Edits = cmp.Or(other.Edits, s.Edits)
	}
	return s
}

// earliest ignores a time that is not set.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// A package that has been removed cannot take its report off the Node, so the
// next one that reports does. A report that goes by mistake would hide trouble.
// So there has to be a sign of the removal on this machine: a process that cannot
// see the host's folders removes nothing.

// removedPackages names the host packages that have left their state behind, and
// whose shipped hooks are gone.
func (n Node) removedPackages(ctx context.Context) (names []string) {
	for _, p := range config.HostPackages(n.Cluster.Machine.Root) {
		if !isGone(p.Defaults) {
			continue
		}
		// The package may ship its hooks in another folder than the usual one.
		last, err := sync.Last(ctx, sync.Options{Hooks: p.Hooks, State: p.State})
		if err == nil && last.Source != "" && isGone(last.Source) {
			names = append(names, p.Name)
		}
	}
	return names
}

// isAbandoned reports whether nothing will write another package's report again.
func (n Node) isAbandoned(r PackageReport, removedPackages []string) bool {
	// A snap looks after one layout: its own, or that of the snap that it has adopted.
	isReplaced := n.By != "" && (r.Name == n.By || r.by == n.By)
	return r.Name != n.Name && (isReplaced || slices.Contains(removedPackages, r.Name) || n.isRemovedSnap(r.Name) || n.isRemovedSnap(r.by))
}

// isRemovedSnap goes by the snap's data, because "current" is missing during each refresh.
func (n Node) isRemovedSnap(reportName string) bool {
	instance, isSnap := strings.CutPrefix(reportName, config.SnapPrefix)
	data := filepath.Join(n.Cluster.Machine.Root, "var/snap")
	return isSnap && files.Present(data) && isGone(filepath.Join(data, instance))
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
