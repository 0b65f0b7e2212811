package status

import (
	"cmp"
	"context"
	"crypto/sha256"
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
