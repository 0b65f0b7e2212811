package pods

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/stored"
)

// Round is the pods that one refresh made stale, and what became of each. It
// outlives the marker, which may be set again under the same revision.
type Round struct {
	stored.Header
	// Activation is the Key of the revision.Activation that the round belongs to.
	Activation string `json:"epoch"`
	// Since is when the revision became current.
	Since   time.Time `json:"since"`
	Node    string    `json:"node"`
	Targets []Target  `json:"targets"`
	// Siblings are the other pods that the targets' controllers had here.
	// They are not replacements, so nothing waits for them to be Ready.
	Siblings []types.UID `json:"siblings,omitempty"`
	// Existing is every pod that the node had when a pass first found Since to be in
	// the future. Until the clock gets there, each new pod has a start time that looks stale.
	Existing []types.UID `json:"existing,omitzero"`

	// resumed is set if an earlier pass picked the first targets.
	resumed bool
	// now is when this pass began.
	now time.Time
}

// Target is one pod of a round. Its Action is Skip if it turned out to need no
// restart, or if only a restart by hand has seen it.
type Target struct {
	Outcome
	// Controller is equal for the targets of one controller.
	Controller string `json:"controller,omitempty"`
	// ForStaleMount is set if a stale mount was the only cause to choose the pod.
	ForStaleMount bool `json:"forStaleMount,omitempty"`
	// At is when the State last changed.
	At time.Time `json:"at"`
}

// target gives nil if the pod is no target, or there is no round.
func (r *Round) target(uid types.UID) *Target {
	if r == nil {
		return nil
	}
	if i := slices.IndexFunc(r.Targets, func(t Target) bool { return t.UID == uid }); i >= 0 {
		return &r.Targets[i]
	}
	return nil
}

// addTargets makes a target of each pod that one of the rules would remove. With the
// action Skip it only remembers those pods, so that their replacements can be recognised.
func (r *Round) addTargets(pods []*pod, action Action, rules ...rule) {
	// The rules consult the round, so it must not grow until they have seen every pod.
	var added []Target
	var others []*pod
	for _, p := range pods {
		chosen := firstRemoval(p, rules)
		t := r.target(p.uid)
		if t == nil && !chosen.remove {
			others = append(others, p)
		} else if t == nil {
			added = append(added, Target{Outcome: p.skipped("already handled by a manual restart"), Controller: p.controller.key(), At: time.Now().UTC()})
			t = &added[len(added)-1]
		}
		if chosen.remove && t.Action == Skip && action != Skip {
			t.ForStaleMount = chosen.forStaleMount
			t.update(action, Waiting, reasonNotYet)
		}
	}
	for _, p := range others {
		if slices.ContainsFunc(added, func(t Target) bool { return t.sharesController(p) }) {
			r.Siblings = append(r.Siblings, p.uid)
		}
	}
	r.Targets = append(r.Targets, added...)
}

// firstRemoval gives the choice of the first rule that would remove the pod, if there is one.
func firstRemoval(p *pod, rules []rule) choice {
	for _, choose := range rules {
		if c := choose(p); c.remove {
			return c
		}
	}
	return choice{}
}

// noteExisting fills in Existing, if the clock calls for that.
func (r *Round) noteExisting(pods []*pod) {
	if r.Existing != nil || !r.Since.After(r.now) {
		return
	}
	r.Existing = make([]types.UID, len(pods))
	for i, p := range pods {
		r.Existing[i] = p.uid
	}
}

func (t *Target) sharesController(p *pod) bool {
	return t.Controller != "" && t.Namespace == p.namespace && t.Controller == p.controller.key()
}

// record copies in the outcomes of a pass. A pod that a restart by hand failed to
// remove does not become the round's work.
func (r *Round) record(outcomes []Outcome) {
	for _, o := range outcomes {
		if t := r.target(o.UID); t != nil && (t.Action != Skip || o.State == Done || o.State == Terminating) {
			t.update(o.Action, o.State, o.Reason)
		}
	}
}

func (t *Target) update(action Action, state State, reason string) {
	if t.State != state {
		t.At = time.Now().UTC()
	}
	t.Action, t.State, t.Reason = action, state, reason
}

// markGone marks as done the targets that are not on the node any more.
func (r *Round) markGone(present podSet) {
	for i := range r.Targets {
		// After a kill, the file does not say which of these pods we removed.
		if t := &r.Targets[i]; t.Remains() && present[t.UID] == nil {
			t.update(t.Action, Done, "gone since the last pass")
		}
	}
}

// goneOf counts the targets of p's controller that are gone or given up, and says when the last went.
func (r *Round) goneOf(p *pod, present podSet) (gone int, last time.Time) {
	for _, t := range r.Targets {
		if old := present[t.UID]; t.sharesController(p) && (old == nil || old.terminating && old.optedOut) {
			gone++
			if t.At.After(last) {
				last = t.At
			}
		}
	}
	return gone, last
}
