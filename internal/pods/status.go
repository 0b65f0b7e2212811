package pods

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/rollout"
)

// Status is how the node's restarts stood at the last step. Everything that reports on
// the node reads it. The next step works it out again, so its loss does no harm.
type Status struct {
	// Round is the key of the round that Targets belong to.
	Round   string         `json:"round,omitempty"`
	Targets []TargetStatus `json:"targets,omitempty"`
	Awaited []Awaited      `json:"awaited,omitempty"`
	// Upgraded tells of the replacements that differ from the pods that they replace.
	Upgraded []string `json:"upgraded,omitempty"`
	// Uncordoned is when a cordon was last lifted that an earlier restart had left.
	Uncordoned time.Time `json:"uncordoned,omitzero"`

	// SlotWait says why the last restart got no slot. SlotFault is set if that is not
	// normal. Node is the name under which it asked, which may cost a request to find out again.
	SlotWait  string          `json:"slotWait,omitempty"`
	SlotFault bool            `json:"slotFault,omitempty"`
	Node      string          `json:"node,omitempty"`
	Polling   rollout.Polling `json:"polling,omitzero"`
	// SlotHeldFor says why the node keeps its slot. It is empty if the node has none.
	SlotHeldFor string `json:"slotHeldFor,omitempty"`
	Steady      Steady `json:"steady,omitzero"`
	// Crashed names a replacement that has restarted a container while the node holds its slot.
	Crashed string `json:"crashed,omitempty"`
}

// TargetStatus is what became of one pod of a round.
type TargetStatus struct {
	Outcome
	// At is when its State last changed, and RemovedAt when we removed it.
	At        time.Time `json:"at"`
	RemovedAt time.Time `json:"removedAt,omitzero"`
}

// Steady says since when a slot's pods have all been up.
type Steady struct {
	Fingerprint string    `json:"fingerprint"`
	Since       time.Time `json:"since"`
}

func (s Steady) at(fingerprint string, now time.Time) Steady {
	if s.Fingerprint != fingerprint || s.Since.After(now) {
		return Steady{fingerprint, now}
	}
	return s
}

func (s *Status) setWait(node string, why error) {
	s.SlotWait, s.SlotFault, s.Node = "", false, ""
	if why != nil {
		s.SlotWait, s.SlotFault, s.Node = why.Error(), !rollout.IsNormalWait(why), node
	}
}

// Remaining returns the round's pods that have still to go.
func (s Status) Remaining() (left []Outcome) {
	for _, t := range s.Targets {
		if t.Remains() {
			left = append(left, t.Outcome)
		}
	}
	return left
}

// Settling says why the node keeps its slot, if that is normal: its pods are on their way
// back, or have to stay up for a while. It is empty once one has crashed, or takes too long.
func (s Status) Settling(now time.Time) string {
	if s.Crashed != "" {
		return ""
	}
	for _, a := range s.Awaited {
		if a.waitsFor(now) != "" && now.Sub(a.Since).Abs() >= StartingTime {
			return ""
		}
	}
	return s.SlotHeldFor
}

// noteTargets brings the status of the round's pods up to date.
func (pl *planner) noteTargets() {
	if pl.round == nil || !pl.pending {
		return
	}
	known, now := map[types.UID]TargetStatus{}, map[types.UID]Outcome{}
	if pl.last.Round == pl.round.Key {
		for _, t := range pl.last.Targets {
			known[t.UID] = t
		}
	}
	for _, o := range pl.outcomes {
		now[o.UID] = o
	}
	pl.status.Round, pl.status.Targets = pl.round.Key, nil
	for _, t := range pl.round.Targets {
		if !t.isWanted() {
			continue
		}
		status, found := known[t.UID]
		next := status.Outcome
		if !found {
			next = Outcome{Namespace: t.Namespace, Name: t.Name, UID: t.UID, Action: t.Action, State: Waiting, Reason: reasonNotYet}
		}
		// A pod that is passed over because the restart is switched off has still to go.
		if o, found := now[t.UID]; found && o.Reason != reasonNotYet && o.Reason != pl.obstacles.Off {
			next = o
		} else if pl.pods[t.UID] == nil && next.Remains() {
			next.State, next.Reason, next.Spared = Done, "gone since the last pass", false
		}
		if !found || next.State != status.State {
			status.At = pl.now
		}
		if next.Removed() && pl.answers[t.UID].sent && status.RemovedAt.IsZero() {
			status.RemovedAt = pl.now
		}
		status.Outcome = next
		pl.status.Targets = append(pl.status.Targets, status)
	}
}
