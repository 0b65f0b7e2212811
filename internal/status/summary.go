package status

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/serving"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Annotation holds a Summary as JSON.
const Annotation = "hook-sync/status"

// The conditions that we own. We write no other.
const (
	HooksInSync             corev1.NodeConditionType = "HooksInSync"
	ServingCertificateValid corev1.NodeConditionType = "ServingCertificateValid"
)

// Every watcher of Nodes receives the annotation, so it is kept small. The same
// limits apply when it is read, since a node can write anything there.
const (
	maxConflicts = 20
	maxText      = 200
	maxMessage   = 1000
)

// Summary is what a node says about itself.
type Summary struct {
	Revision string `json:"revision"`
	// Conflicts are the first of ConflictCount hooks.
	Conflicts     []string `json:"conflicts"`
	ConflictCount int      `json:"conflictCount"`
	// Changes counts the hooks that a sync has still to change.
	Changes int `json:"changes,omitempty"`
	// Overwritten counts the edits that another program replaced.
	Overwritten int `json:"overwritten,omitempty"`
	// Error says why the hooks could not be compared.
	Error string `json:"error,omitempty"`

	// FailedHooks are the first of FailedHookCount hooks whose last run failed.
	FailedHooks     []string `json:"failedHooks,omitempty"`
	FailedHookCount int      `json:"failedHookCount,omitempty"`

	RestartPending bool      `json:"restartPending"`
	RestartSince   time.Time `json:"restartSince,omitzero"`
	// RestartBlocked says what holds a pending restart up, if that is known.
	RestartBlocked string `json:"restartBlocked,omitempty"`
	// RestartWaiting is set while the restart only waits for a rollout slot. That is no trouble.
	RestartWaiting string `json:"restartWaiting,omitempty"`
	// UnreadyReplacements are the first of UnreadyReplacementCount pods.
	UnreadyReplacements     []string `json:"unreadyReplacements,omitempty"`
	UnreadyReplacementCount int      `json:"unreadyReplacementCount,omitempty"`

	// StaleMounts and StalePods count what the daemon last found on the whole node.
	StaleMounts int `json:"staleMounts,omitempty"`
	StalePods   int `json:"stalePods,omitempty"`
}

type annotation struct {
	stored.Header
	// Package is set in a package's own annotation, and Packages in the one that sums them up.
	Package  string   `json:"package,omitempty"`
	Packages []string `json:"packages,omitempty"`
	Summary
}

// Bounded returns the status within the annotation's limits.
func (s Summary) Bounded() Summary {
	s.ConflictCount = max(s.ConflictCount, len(s.Conflicts))
	s.FailedHookCount = max(s.FailedHookCount, len(s.FailedHooks))
	s.Conflicts = append([]string{}, firstNames(s.Conflicts)...)
	s.FailedHooks = firstNames(s.FailedHooks)
	s.UnreadyReplacementCount = max(s.UnreadyReplacementCount, len(s.UnreadyReplacements))
	s.UnreadyReplacements = slices.Clone(s.UnreadyReplacements[:min(len(s.UnreadyReplacements), maxReplacements)])
	for i, name := range s.UnreadyReplacements {
		s.UnreadyReplacements[i] = report.Clip(name, maxText)
	}
	for _, text := range []*string{&s.Revision, &s.Error, &s.RestartBlocked, &s.RestartWaiting} {
		*text = report.Clip(*text, maxText)
	}
	s.RestartSince = s.RestartSince.UTC().Truncate(time.Second)
	if year := s.RestartSince.Year(); year < 0 || year > 9999 {
		s.RestartSince = time.Time{} // JSON cannot represent it.
	}
	return s
}

// firstNames returns a copy of a list that is within the annotation's limits.
func firstNames(names []string) []string {
	var first []string
	for _, name := range names[:min(len(names), maxConflicts)] {
		first = append(first, report.Clip(name, maxText))
	}
	return first
}

func (a annotation) encode() (string, error) {
	a.Schema, a.Summary = stored.Schema, a.Bounded()
	data, err := json.Marshal(a)
	return string(report.EscapeControls(data)), err // kubectl prints an annotation as it is.
}

func decodeAnnotation(text string) (annotation, error) {
	var a annotation
	if err := stored.Decode([]byte(text), &a); err != nil {
		return annotation{}, err
	}
	a.Summary = a.Bounded()
	return a, nil
}

// condition is a Node's condition without its times.
type condition struct {
	Type    corev1.NodeConditionType `json:"type"`
	Status  corev1.ConditionStatus   `json:"status"`
	Reason  string                   `json:"reason"`
	Message string                   `json:"message"`
}

func newCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason, message string) condition {
	// kubectl prints a message as it is.
	return condition{kind, status, reason, report.Clip(report.Safe(message), maxMessage)}
}

// condition names at most so many of the hooks in conflict.
func (s Summary) condition(names int) condition {
	status, reason, message := corev1.ConditionFalse, "", ""
	switch {
	case s.Error != "":
		status, reason, message = corev1.ConditionUnknown, "Error", s.Error
	case s.ConflictCount > 0:
		reason, message = "Conflict", report.Count(s.ConflictCount, "conflict")
		if len(s.Conflicts) > 0 {
			message += ": " + report.Some(s.Conflicts, names, s.ConflictCount)
		}
	case s.Overwritten > 0:
		reason, message = "EditOverwritten", "another program overwrote "+report.Count(s.Overwritten, "edit")
	case s.Changes > 0:
		reason, message = "NotSynced", report.Count(s.Changes, "hook")+" still to sync"
	default:
		status, reason, message = corev1.ConditionTrue, "InSync", "no conflict, and nothing to sync"
	}
	return newCondition(HooksInSync, status, reason, message)
}

func certificateCondition(v serving.Result) condition {
	status := map[report.Status]corev1.ConditionStatus{
		report.OK: corev1.ConditionTrue, report.Warn: corev1.ConditionTrue,
		report.Fail: corev1.ConditionFalse, report.Skip: corev1.ConditionUnknown,
	}[v.Status]
	return newCondition(ServingCertificateValid, status, string(v.Reason), v.String())
}

// conditionOf returns the zero value if the Node has no such condition.
func conditionOf(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}
