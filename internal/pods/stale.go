package pods

import (
	"slices"
	"time"
)

// freshness answers the question "is this pod stale?". Only a stale pod is restarted.
type freshness string

const (
	fresh freshness = "fresh"
	stale freshness = "stale"
	// unknown means that the evidence is missing, or cannot be trusted.
	unknown freshness = "unknown"
)

// staleness says whether a pod still holds what the last refresh replaced, and
// why. The round is asked last and can only spare a pod, so that no evidence
// can get a replacement restarted.
func (r restartRule) staleness(p *pod) (freshness, string) {
	state, why := r.byEvidence(p)
	if state == stale && r.round.mayBeReplacement(p) {
		return fresh, "created after the restart began"
	}
	return state, why
}

// byStartTime compares a pod's start with the time when the revision became current.
func byStartTime(started, since, now time.Time) (freshness, string) {
	switch {
	case started.IsZero():
		return unknown, "has not started a container"
	case started.After(since) && inFuture(started, now):
		return unknown, "its start time is in the future"
	case started.After(since):
		return fresh, "started after the refresh"
	}
	return stale, "started before the refresh"
}

// mayBeReplacement reports whether a pod could have been made to replace one of
// the round's targets. Start times cannot rule that out: they are cut to whole
// seconds, and a node without a hardware clock may go back in time.
func (r *Round) mayBeReplacement(p *pod) bool {
	if !r.resumed || r.target(p.uid) != nil {
		return false
	}
	if r.Existing != nil && !slices.Contains(r.Existing, p.uid) {
		return true
	}
	return p.startedAt.Add(time.Second).After(r.Since) || slices.ContainsFunc(r.Targets, func(t Target) bool {
		return t.sharesController(p) || t.Namespace == p.namespace && t.Name == p.name
	})
}
