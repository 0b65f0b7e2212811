package pods

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Record is what a node must not forget about its restarts. Whatever an action needs
// in it is saved before that action, so the next step can carry on after a kill.
type Record struct {
	// Round is the last one. It outlives the marker, which may be set again for the same change.
	Round *Round `json:"round,omitempty"`
	// Node is the name of the node that Workloads, Slot and Cordon are about.
	Node string `json:"node,omitempty"`
	// Workloads are those whose replacements are awaited, from any round or none.
	Workloads []Workload `json:"workloads,omitempty"`
	// Slot is set while the node may hold a slot, and Cordon while a restart may have cordoned it.
	Slot   *SlotUse `json:"slot,omitempty"`
	Cordon bool     `json:"cordon,omitempty"`
	// Refused are the pods whose real eviction has been refused under a limit, in this round.
	Refused []types.UID `json:"refused,omitempty"`
	// StaleRestarts counts the daemon's restarts for stale mounts.
	StaleRestarts []StaleTimes `json:"staleRestarts,omitempty"`
}

// SlotUse names the round that last evicted a pod under the slot, if a round did.
type SlotUse struct {
	Round string `json:"round,omitempty"`
}

// Validate refuses a round that could not keep a pod from being restarted twice.
func (r Record) Validate() error {
	if r.Round != nil && (r.Round.Key == "" || slices.ContainsFunc(r.Round.Targets, func(t Target) bool { return t.UID == "" })) {
		return errors.New("the round's revision or a pod's UID is missing")
	}
	return nil
}

// needsFollowUp reports whether an earlier restart has left something to look after.
func (r Record) needsFollowUp() bool { return len(r.Workloads) > 0 || r.Slot != nil || r.Cordon }

// busyNode names the node whose restart is not over, if there is one. pending is nil if the marker is not set.
func (r Record) busyNode(pending *Change) string {
	if pending != nil && r.Round.IsFor(*pending) {
		return r.Round.Node
	}
	return r.Node
}

// Change is one change of revision. A revert is a new change, and touching the marker is none.
type Change struct {
	// Key is equal for equal changes, and means nothing else.
	Key string
	// Since is when the revision became current.
	Since time.Time
	// FromMarker is set if nothing records when that was. Since is then the time at
	// which the marker was last touched, so Key changes with it.
	FromMarker bool
	// Earlier are the times when the same revision was current before.
	Earlier []Period
	rollout.Revisions
}

// Period is a time in which one revision was current.
type Period struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

// Round is the pods that need a restart after one change.
type Round struct {
	// Key and Since are those of the Change.
	Key     string    `json:"epoch"`
	Since   time.Time `json:"since"`
	Node    string    `json:"node"`
	Targets []Target  `json:"targets"`
	// Existing is every pod that the node had when a step first found Since to be in
	// the future. Until the clock gets there, each new pod has a start time from before Since.
	Existing []types.UID `json:"existing,omitzero"`
	// Ended is when no target needed a restart any more.
	Ended time.Time `json:"ended,omitzero"`

	// begun is set if an earlier step has picked the first targets.
	begun bool
}

// Target is one pod of a round.
type Target struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Action is Skip if only a restart by hand has seen the pod. The round then has no
	// work with it, but knows its replacement.
	Action Action `json:"action"`
	// Controller is equal for the targets of one controller.
	Controller string `json:"controller,omitempty"`
	// ForStaleMount is set if a stale mount was the only cause to choose the pod.
	ForStaleMount bool `json:"forStaleMount,omitempty"`
}

func (t *Target) isWanted() bool { return t != nil && t.Action != Skip }

// IsFor reports whether there is a round, and it is that of the change.
func (r *Round) IsFor(c Change) bool {
	// Anyone may touch the marker. That is a new request only after the last round has ended.
	return r != nil && (r.Key == c.Key || c.FromMarker && (r.Ended.IsZero() || r.Ended.After(c.Since)))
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

// mayBeReplacement reports whether a pod could have been made to replace one of
// the round's targets. Start times cannot rule that out: they are cut to whole
// seconds, and a node without a hardware clock may go back in time.
func (r *Round) mayBeReplacement(p *pod) bool {
	if !r.begun || r.target(p.uid) != nil {
		return false
	}
	if r.Existing != nil && !slices.Contains(r.Existing, p.uid) {
		return true
	}
	controller := p.controller.key()
	return p.startedAt.Add(time.Second).After(r.Since) || slices.ContainsFunc(r.Targets, func(t Target) bool {
		return t.Namespace == p.namespace && (t.Name == p.name || controller != "" && t.Controller == controller)
	})
}

// resume returns a copy of the change's round that may be changed. It is empty if that round has not begun.
func (r *Round) resume(c Change, node string) *Round {
	if !r.IsFor(c) || r.Node != node {
		return &Round{Key: c.Key, Since: c.Since.UTC(), Node: node, Targets: []Target{}}
	}
	resumed := *r
	resumed.Targets, resumed.begun = slices.Clone(r.Targets), true
	return &resumed
}

// addTargets makes a target of each pod that one of the rules would remove.
func (r *Round) addTargets(pods []*pod, now time.Time, action Action, rules ...rule) {
	if r.Existing == nil && r.Since.After(now) {
		r.Existing = make([]types.UID, len(pods))
		for i, p := range pods {
			r.Existing[i] = p.uid
		}
	}
	// The rules consult the round, so it must not grow until they have seen every pod.
	var added []Target
	for _, p := range pods {
		known := r.target(p.uid)
		if known.isWanted() {
			continue
		}
		i := slices.IndexFunc(rules, func(choose rule) bool { return choose(p).remove })
		if i < 0 {
			continue
		}
		t := Target{p.namespace, p.name, p.uid, action, p.controller.key(), rules[i](p).forStaleMount}
		if known == nil {
			added = append(added, t)
		} else if action != Skip {
			*known = t
		}
	}
	r.Targets = append(r.Targets, added...)
}

// Store is the node's own side of a restart: what it has stored, and what it asks for.
type Store interface {
	// Lock guards the record and the marker.
	Lock(ctx context.Context, waiting func(holder string)) (release func(), err error)
	Read() (Local, error)
	// Write and ClearMarker are called with the lock held. ClearMarker may decline.
	Write(Record) error
	ClearMarker(done Change) (cleared bool, err error)
	// Forecast is for a dry run. It returns a warning if the record could not be written.
	Forecast() string

	// Status is the last one saved, or the zero value.
	Status() Status
	SaveStatus(context.Context, Status) error
	Obstacles(context.Context) Obstacles
	// CordonLock is shared by the running restarts that rely on the cordon.
	CordonLock() stored.Lock
}

// Local is what a Store holds.
type Local struct {
	Record Record
	// Pending is set if the marker is. Change is what a round would be for.
	Pending bool
	Change  Change
	// Superseded means that this process belongs to a revision which is no longer current.
	Superseded bool
	// Warnings tell of files that were lost. NeedsWrite is set if the record is not stored as it should be.
	Warnings   []string
	NeedsWrite bool
}

// Obstacles are what keeps a restart from going ahead, apart from the cluster.
type Obstacles struct {
	// Off says why a pending restart is switched off.
	Off string
	// Elsewhere is set if another program is about to restart the same pods.
	Elsewhere error
	// Hooks is set if the post-refresh hooks have not all succeeded. It counts only under a limit.
	Hooks error
}
