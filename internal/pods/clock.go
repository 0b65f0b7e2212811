package pods

import (
	"fmt"
	"time"
)

// clockTolerance is how far two clocks may differ before one of them counts as wrong.
const clockTolerance = time.Minute

// inFuture reports whether a time cannot be right, unless the clock is wrong now.
func inFuture(at, now time.Time) bool { return at.Sub(now) > clockTolerance }

// plausible reports whether a time can be one at which a container started or
// ended. A runtime reports 1970 for a container that failed to start, and a node
// without a hardware clock begins there too.
func plausible(at time.Time) bool { return at.Year() >= 2015 }

// clockWarnings names the signs that start times cannot be trusted in a round.
// The texts hold nothing that changes from pass to pass, so a log shows each once.
func clockWarnings(round *Round, matching []*pod, serverTime time.Time) (warnings []string) {
	if serverTime.Sub(round.now).Abs() > clockTolerance {
		warnings = append(warnings, "this node's clock differs from the API server's by more than a minute, so pods' start times may be misjudged: set the clock")
	}
	if inFuture(round.Since, round.now) {
		warnings = append(warnings, fmt.Sprintf(
			"the revision became current at %s, which is in the future, so the clock was wrong or was set back: "+
				"pods that started between the refresh and the first pass may look stale", round.Since.Format(time.RFC3339)))
	}
	for _, p := range matching {
		if inFuture(p.startedAt, round.now) {
			warnings = append(warnings, fmt.Sprintf(
				"pod %s started at %s, which is in the future, so the clock was wrong or was set back: "+
					"if the pod is left alone but is stale, restart it by hand", p, p.startedAt.UTC().Format(time.RFC3339)))
		}
	}
	return warnings
}
