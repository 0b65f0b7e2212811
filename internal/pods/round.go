package pods

import (
	"bytes"
	"errors"
	"fmt"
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
	// They are no replacements, so nothing waits for them to be Ready.
	Siblings []types.UID `json:"siblings,omitempty"`

	// resumed is set if an earlier pass picked the first targets.
	resumed bool
	// saved is what the file holds.
	saved []byte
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

// openRound returns the activation's round, which is empty if it has not begun.
func (s *session) openRound(activation revision.Activation) (*Round, error) {
	round, err := ReadRound(s.local.Tracker.State)
	if errors.Is(err, stored.ErrDamaged) {
		s.result.Warnings = append(s.result.Warnings, fmt.Sprintf("%v; going by start times alone", err))
		if err = nil; s.DryRun == RealRun {
			_, err = stored.SetAside(afero.NewOsFs(), roundFile(s.local.Tracker.State))
		}
	}
	if err != nil {
		return nil, err
	}
	if round == nil || round.Activation != activation.Key || round.Node != s.result.Node {
		return &Round{Activation: activation.Key, Since: activation.Since.UTC(), Node: s.result.Node, Targets: []Target{}}, nil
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
	if err := stored.WriteFile(roundFile(state), r); err != nil {
		return err
	}
	r.saved = data
	return nil
}

// target gives nil if the pod is no target, or there is no round.
func (r *Round) target(uid types.UID) *Target {
	if r == nil {
		return nil
	}
	for i := range r.Targets {
		if r.Targets[i].UID == uid {
			return &r.Targets[i]
		}
	}
	return nil
}

// admit makes a target of each pod that one of the filters would remove. With
// the action Skip it only remembers them, so that their replacements are known.
func (r *Round) admit(pods []*pod, action Action, filters ...filter) {
	// The filters consult the round, so it grows only after they all have.
	var admitted []Target
	var others []*pod
	for _, p := range pods {
		stale := slices.ContainsFunc(filters, func(judge filter) bool { return judge(p).remove })
		t := r.target(p.uid)
		if t == nil && !stale {
			others = append(others, p)
		} else if t == nil {
			admitted = append(admitted, Target{Outcome: p.skipped("seen by a restart by hand"), Controller: p.controller.key(), At: time.Now().UTC()})
			t = &admitted[len(admitted)-1]
		}
		if stale && t.Action == Skip && action != Skip {
			t.update(action, Waiting, reasonNotYet)
		}
	}
	for _, p := range others {
		if slices.ContainsFunc(admitted, func(t Target) bool { return t.sharesController(p) }) {
			r.Siblings = append(r.Siblings, p.uid)
		}
	}
	r.Targets = append(r.Targets, admitted...)
}

func (t *Target) sharesController(p *pod) bool {
	return t.Controller != "" && t.Namespace == p.namespace && t.Controller == p.controller.key()
}

// record takes over what a pass found out. What a restart by hand failed to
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

// settle closes the targets that have gone since the last record.
func (r *Round) settle(present podSet) {
	for i := range r.Targets {
		// Had we been killed, the file would not say which of these we removed.
		if t := &r.Targets[i]; t.Remains() && present[t.UID] == nil {
			t.update(t.Action, Done, "gone since the last pass")
		}
	}
}

// goneOf counts the targets of p's controller that are gone, and says when the last went.
func (r *Round) goneOf(p *pod, present podSet) (gone int, last time.Time) {
	for _, t := range r.Targets {
		if t.sharesController(p) && present[t.UID] == nil {
			if gone++; t.At.After(last) {
				last = t.At
			}
		}
	}
	return gone, last
}
