package pods

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/afero"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/revision"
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

	// resumed is set if an earlier pass picked the first targets.
	resumed bool
	// saved is what the file holds.
	saved []byte
	// damaged is set while a damaged file has still to be set aside.
	damaged bool
}

// Target is one pod of a round. Its Action is Skip if it turned out to need no
// restart, or if only a restart by hand has seen it.
type Target struct {
	Outcome
	// Controller is equal for the targets of one controller.
	Controller string `json:"controller,omitempty"`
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
// action Skip it only remembers those pods, so that their replacements can be told.
func (r *Round) addTargets(pods []*pod, action Action, rules ...rule) {
	// The rules consult the round, so it must not grow until they have seen every pod.
	var added []Target
	var others []*pod
	for _, p := range pods {
		chosen := slices.ContainsFunc(rules, func(choose rule) bool { return choose(p).remove })
		t := r.target(p.uid)
		if t == nil && !chosen {
			others = append(others, p)
		} else if t == nil {
			added = append(added, Target{Outcome: p.skipped("seen by a restart by hand"), Controller: p.controller.key(), At: time.Now().UTC()})
			t = &added[len(added)-1]
		}
		if chosen && t.Action == Skip && action != Skip {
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

// goneOf counts the targets of p's controller that are gone, and says when the last went.
func (r *Round) goneOf(p *pod, present podSet) (gone int, last time.Time) {
	for _, t := range r.Targets {
		if t.sharesController(p) && present[t.UID] == nil {
			gone++
			if t.At.After(last) {
				last = t.At
			}
		}
	}
	return gone, last
}

// Validate refuses a round that could not keep a pod from being restarted twice.
func (r *Round) Validate() error {
	if r.Activation == "" || slices.ContainsFunc(r.Targets, func(t Target) bool { return t.UID == "" }) {
		return errors.New("its epoch or a target's UID is missing")
	}
	return nil
}

func roundFile(state string) string { return filepath.Join(state, "round.json") }

// ReadRound returns the last round, or nil if there was none. It takes no lock
// and opens no connection. The round may be of an earlier activation.
func ReadRound(state string) (*Round, error) {
	round := &Round{resumed: true}
	if err := stored.ReadFile(roundFile(state), round); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return round, nil
}

// openRound returns the activation's round, which is empty if it has not begun. It writes nothing.
func (c *command) openRound(activation revision.Activation) (*Round, error) {
	round, err := ReadRound(c.local.Tracker.State)
	damaged := errors.Is(err, stored.ErrDamaged)
	if damaged {
		c.result.warn("%v; going by start times alone", err)
	} else if err != nil {
		return nil, err
	}
	if round == nil || round.Activation != activation.Key || round.Node != c.result.Node {
		return &Round{Activation: activation.Key, Since: activation.Since.UTC(), Node: c.result.Node, Targets: []Target{}, damaged: damaged}, nil
	}
	round.saved, err = stored.Encode(round)
	return round, err
}

// save writes the round unless nothing changed, as at each pass while a budget blocks.
func (r *Round) save(state string) error {
	data, err := stored.Encode(r)
	if err != nil || bytes.Equal(data, r.saved) {
		return err
	}
	if r.damaged {
		if _, err := stored.SetAside(afero.NewOsFs(), roundFile(state)); err != nil {
			return err
		}
	}
	if err := stored.WriteFile(roundFile(state), r); err != nil {
		return err
	}
	r.saved, r.damaged = data, false
	return nil
}
