package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

const (
	// maxReplacements is how many replacements a summary names.
	maxReplacements = 5
	// slowReplacement is how long a replacement may take to become Ready before that is a warning.
	slowReplacement = 2 * time.Minute
)

// lookTimeout is the longest that UnreadyReplacements waits for the API server.
var lookTimeout = kube.FixedTimeout(3 * time.Second)

// UnreadyReplacements asks the API server which replacements are not Ready. If it
// cannot, the last look stands. It writes nothing, and opens no connection unless a
// restart has left replacements to look at.
func UnreadyReplacements(ctx context.Context, n Node) []pods.Replacement {
	o := pods.Options{Concurrency: 1, Timeout: lookTimeout, DryRun: pods.ClientDryRun}
	result, err := pods.FollowUp(ctx, pods.Node{Cluster: n.Cluster, Tracker: n.Tracker}, pods.RestartOptions{Options: o})
	if err != nil {
		return pods.LastReplacements(n.Tracker.State, time.Now())
	}
	return result.Replacements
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
