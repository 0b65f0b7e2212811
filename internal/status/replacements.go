package status

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

const (
	// maxReplacements is how many replacements a summary names.
	maxReplacements = 5
	// slowReplacement is how long a replacement may take to become Ready before that is a warning.
	slowReplacement = 2 * time.Minute
)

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
		{event{corev1.EventTypeWarning, "ReplacementNotReady", "Minutes after a restart, "}, slowReplacement},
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
