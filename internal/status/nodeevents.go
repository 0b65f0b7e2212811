package status

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

const namesInAnEvent = 10

type event struct{ kind, reason, message string }

// sentEvents is what the Events so far have been about.
type sentEvents struct {
	Conflicts       []string `json:"conflicts"`
	ConflictCount   int      `json:"conflictCount"`
	FailedHooks     []string `json:"failedHooks,omitempty"`
	FailedHookCount int      `json:"failedHookCount,omitempty"`
	Upgraded        []string `json:"upgraded,omitempty"`
	// Round is the round's key. Restarted and Blocked are the UIDs of its pods.
	Round        string   `json:"epoch,omitempty"`
	Restarted    []string `json:"restarted,omitempty"`
	Blocked      []string `json:"blocked,omitempty"`
	Replacements []string `json:"replacements,omitempty"`
}

// with returns the Events that an observation calls for, and what will have been sent then.
func (a sentEvents) with(o observation) (sentEvents, []event) {
	var events []event
	a.Replacements, events = replacementEvents(a.Replacements, o.Restart.Replacements(o.now), o.now)
	status := o.summary
	if status.Error == "" {
		if which := newHooks(a.Conflicts, a.ConflictCount, status.Conflicts, status.ConflictCount); which != "" {
			events = append(events, event{corev1.EventTypeWarning, "HookConflict", "Edited on this node, so the shipped change is not applied: " + which})
		}
		a.Conflicts, a.ConflictCount = status.Conflicts, status.ConflictCount
	}
	// A hook's output can hold secrets, so the Event only says where to find it.
	if which := newHooks(a.FailedHooks, a.FailedHookCount, status.FailedHooks, status.FailedHookCount); which != "" {
		events = append(events, event{corev1.EventTypeWarning, "HookFailed", "Failed, with the output in the node's hook-sync status: " + which})
	}
	a.FailedHooks, a.FailedHookCount = status.FailedHooks, status.FailedHookCount
	for _, text := range o.Restart.Upgraded {
		if !slices.Contains(a.Upgraded, text) {
			events = append(events, event{corev1.EventTypeWarning, "PodUpgraded", text})
		}
	}
	a.Upgraded = o.Restart.Upgraded
	if o.Restart.Round == "" {
		return a, events
	}
	if a.Round != o.Restart.Round {
		a.Round, a.Restarted, a.Blocked = o.Restart.Round, nil, nil
	}
	var restarted, blocked []string
	for _, t := range o.Restart.Targets {
		switch uid, name := string(t.UID), t.Namespace+"/"+t.Name; {
		case t.Action == pods.Skip:
		case t.State == pods.Done && !slices.Contains(a.Restarted, uid):
			a.Restarted, restarted = append(slices.Clip(a.Restarted), uid), append(restarted, name)
		case (t.Refused() || t.Spared) && status.RestartPending && !slices.Contains(a.Blocked, uid):
			a.Blocked, blocked = append(slices.Clip(a.Blocked), uid), append(blocked, name+" ("+t.Reason+")")
		}
	}
	if n := len(restarted); n > 0 {
		events = append(events, event{corev1.EventTypeNormal, "PodsRestarted",
			"Restarted " + report.Count(n, "pod") + ": " + report.Some(restarted, namesInAnEvent, n)})
	}
	if n := len(blocked); n > 0 {
		events = append(events, event{corev1.EventTypeWarning, "RestartBlocked", "Cannot restart " + report.Some(blocked, 3, n)})
	}
	return a, events
}

// newHooks names the hooks that have joined one of a summary's lists, or returns "".
func newHooks(before []string, countBefore int, now []string, countNow int) string {
	added := slices.DeleteFunc(slices.Clone(now), func(path string) bool { return slices.Contains(before, path) })
	count := max(len(added), countNow-countBefore)
	// The list is cut off at a limit. A path that is new in it may be an old one
	// that moved up, so beyond the limit only a higher count is news.
	switch {
	case count == 0 || countBefore > maxNames && countNow <= countBefore:
		return ""
	case len(added) == 0:
		return report.Count(count, "hook")
	}
	return report.Some(added, namesInAnEvent, count)
}

// createEvents names each Event after its content and the last publication, so
// that a second try after a lost reply does not make another.
func (n *ownNode) createEvents(ctx context.Context, pkg string, events []event, last, now time.Time) error {
	for _, e := range events {
		if pkg != "" {
			e.message = pkg + ": " + e.message
		}
		sum := sha256.Sum256(fmt.Append(nil, n.UID, last.UnixNano(), e))
		at := metav1.NewTime(now)
		err := n.client.Request(http.MethodPost).Namespace(metav1.NamespaceDefault).Resource("events").Body(&corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(n.Name[:min(len(n.Name), 200)], ".-"), sum[:8])},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Name, UID: n.UID},
			Source:         corev1.EventSource{Component: kube.FieldManager, Host: n.Name},
			Type:           e.kind, Reason: e.reason, Message: report.Clip(report.Safe(e.message), maxMessage),
			FirstTimestamp: at, LastTimestamp: at, Count: 1,
		}).Do(ctx).Error()
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("cannot create an Event: %w", kube.Cause(err))
		}
	}
	return nil
}

func replacementName(r pods.Replacement) string {
	return r.Namespace + "/" + cmp.Or(r.Name, r.Controller)
}

// replacementEvents tells of each replacement when it is first seen not to be Ready,
// and warns if that lasts. told holds what has been said, and is returned up to date.
func replacementEvents(told []string, unready []pods.Replacement, now time.Time) (stillTold []string, events []event) {
	for _, kind := range []struct {
		event
		after time.Duration
	}{
		{event{corev1.EventTypeNormal, "ReplacementPending", "After a restart, "}, 0},
		{event{corev1.EventTypeWarning, "ReplacementNotReady", "Minutes after a restart, "}, pods.StartingTime},
	} {
		var news []string
		for _, r := range unready {
			if now.Sub(r.Since).Abs() < kind.after {
				continue
			}
			key := kind.reason + " " + replacementName(r)
			stillTold = append(stillTold, key)
			if !slices.Contains(told, key) {
				news = append(news, r.Reason)
			}
		}
		if len(news) > 0 {
			events = append(events, event{kind.kind, kind.reason, kind.message + report.Some(news, 3, len(news))})
		}
	}
	return stillTold, events
}
