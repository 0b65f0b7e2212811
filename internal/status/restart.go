package status

import (
	"cmp"
	"time"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/rollout"
)

// stuckAfter is how long a restart may be pending with nothing known to block it.
const stuckAfter = 10 * time.Minute

// Restart is the state of the restart.
type Restart struct {
	Pending bool
	// Since is when the marker was last touched.
	Since time.Time
	// Off says why the restart is switched off, or is empty.
	Off string
	// Remaining are the round's pods that have still to go.
	Remaining []pods.Target
	// PodsGone is set if the round has begun, and none of its pods remains.
	PodsGone bool
	// Waiting says whom the node waits for in a rollout. NoSlot says what fault keeps
	// it from getting a slot. At most one of them is set.
	Waiting, NoSlot string
}

// ReadRestart looks at the marker. round may be nil, or of an earlier activation.
func ReadRestart(n Node, round *pods.Round) (r Restart) {
	r.Since, r.Pending = n.Tracker.Pending()
	if !r.Pending {
		return r
	}
	r.Off = n.RestartOff()
	if activation, err := n.Tracker.Activation(); err != nil || !round.BelongsTo(activation) {
		return r
	}
	for _, t := range round.Targets {
		if t.Remains() {
			r.Remaining = append(r.Remaining, t)
		}
	}
	r.PodsGone = len(r.Remaining) == 0
	switch last := rollout.ReadMemory(n.Tracker.State); {
	case r.Off != "" || r.PodsGone:
	case last.Trouble:
		r.NoSlot = last.Waiting
	default:
		r.Waiting = last.Waiting
	}
	return r
}

// blocker names what holds the restart up, or is empty. It leaves out the API
// server's message, whose numbers change and would make each report differ.
func (r Restart) blocker() string {
	if why := cmp.Or(r.Off, r.NoSlot); why != "" {
		return why
	}
	for _, t := range r.Remaining {
		if t.Refused() {
			return "pod " + t.Namespace + "/" + t.Name
		}
	}
	return ""
}

// waiting leaves out the nodes that hold the slots. Otherwise every waiting node would
// write to its Node each time that a slot changes hands.
func (r Restart) waiting() string { return rollout.WithoutHolders(r.Waiting) }

// stuck reports whether the restart needs a person. One that they switched off does not,
// and neither does one that waits for a rollout slot.
func (r Restart) stuck(now time.Time) bool {
	return r.Pending && r.Off == "" && r.Waiting == "" && (r.blocker() != "" || now.Sub(r.Since) > stuckAfter)
}
