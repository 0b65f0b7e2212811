package pods

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
)

// Action is what the plan does with a pod.
type Action string

// The actions.
const (
	Evict  Action = "evict"
	Delete Action = "delete"
	Skip   Action = "skip"
)

// State is how far the action on a pod got. A skipped pod has none.
type State string

// The states.
const (
	// Planned is where a dry run ends.
	Planned State = "planned"
	// Waiting means that nothing was sent for the pod yet, or nothing that had an effect.
	Waiting State = "waiting"
	// Blocked means that the server said "not now", as a disruption budget does.
	Blocked State = "blocked"
	// Failed means that the server refused, and trying again would not help.
	Failed      State = "failed"
	Terminating State = "terminating"
	Done        State = "done"
)

// Outcome is what became of one pod.
type Outcome struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Action    Action    `json:"action"`
	State     State     `json:"state,omitempty"`
	// Reason says why the pod was picked or skipped, or else what delays it.
	Reason string `json:"reason"`
	// Spared is set for a pod that waits because a restart would not help it now.
	Spared bool `json:"spared,omitempty"`
}

func (p *pod) skipped(reason string) Outcome {
	return Outcome{Namespace: p.namespace, Name: p.name, UID: p.uid, Action: Skip, Reason: reason}
}

// Remains reports whether the pod should have gone, and has not.
func (o Outcome) Remains() bool { return o.Action != Skip && o.State != Done && o.State != Planned }

// Refused reports whether the server would not let the pod go.
func (o Outcome) Refused() bool { return o.Remains() && (o.State == Blocked || o.State == Failed) }

// Removed reports whether the server has accepted the pod's eviction or deletion.
func (o Outcome) Removed() bool {
	return o.Action != Skip && (o.State == Done || o.State == Terminating)
}

// MarkerState is what a command did about the restart marker.
type MarkerState string

// The marker's states. A command that has nothing to do with it gives none.
const (
	MarkerAbsent  MarkerState = "absent"
	MarkerKept    MarkerState = "kept"
	MarkerRemoved MarkerState = "removed"
)

// SlotState is what became of the node's slot in a rollout.
type SlotState string

// The slot's states. A command that needed no slot gives none.
const (
	SlotWaiting  SlotState = "waiting"
	SlotHeld     SlotState = "held"
	SlotReleased SlotState = "released"
)

// Unfinished reports whether the node still needs a slot, or still has one.
func (s SlotState) Unfinished() bool { return s == SlotWaiting || s == SlotHeld }

// Result is a pod command's report. A command gives one even with an error,
// holding whatever it had got to.
type Result struct {
	report.Header
	// Changed is set if the command removed a pod or changed the cordon, or in a dry run would.
	Changed bool        `json:"changed"`
	Node    string      `json:"node,omitempty"`
	Pods    []Outcome   `json:"pods"`
	Cordon  CordonState `json:"cordon,omitempty"`
	// WouldCordon tells a dry run's own cordon from one that it would only lift.
	WouldCordon bool        `json:"-"`
	Marker      MarkerState `json:"marker,omitempty"`
	Slot        SlotState   `json:"slot,omitempty"`
	// Replacements are those of this or an earlier restart that are not Ready.
	Replacements []Replacement `json:"replacements,omitempty"`
	// Note says why the command did nothing, or did not finish.
	Note     string   `json:"note,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

func (r *Result) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, text) {
		r.Warnings = append(r.Warnings, text)
	}
}

// remaining counts the pods that remain, and picks the one that best explains why.
// A pod that only waits is delayed by another, whose reason says more.
func remaining(outcomes []Outcome) (count int, first Outcome) {
	for _, o := range outcomes {
		if !o.Remains() {
			continue
		}
		count++
		if count == 1 || first.State == Waiting && o.State != Waiting {
			first = o
		}
	}
	return count, first
}

// ErrTryAgain marks the errors after which the same command may well succeed:
// pods remain, or the API server is down.
var ErrTryAgain = errors.New("try again")

// ErrSuperseded means that this process belongs to a revision which is no
// longer current, so it must leave the pods to the one that is.
var ErrSuperseded = hint.Mark(ErrTryAgain, errors.New("another revision is now current"))

// mustWait makes any failure to get a slot a reason to try again later.
func mustWait(err error) error {
	if rollout.IsNormalWait(err) {
		err = hint.With(err, `to see what the rollout waits for, run "hook-sync rollout status" with an admin's kubeconfig`)
	}
	return hint.Mark(ErrTryAgain, err)
}

// remainingError sums up the pods that remain, and is nil if none does.
func (r *Result) remainingError() error {
	left, o := remaining(r.Pods)
	if left == 0 {
		return nil
	}
	if i := slices.IndexFunc(r.Pods, func(o Outcome) bool { return o.State == Failed }); i >= 0 {
		o = r.Pods[i]
		return hint.With(fmt.Errorf("cannot %s pod \"%s/%s\": %s", o.Action, o.Namespace, o.Name, o.Reason),
			`"hook-sync doctor" checks what these credentials may do`)
	}
	err := fmt.Errorf("%s left; %s/%s: %s", report.Count(left, "pod"), o.Namespace, o.Name, o.Reason)
	if o.State == Blocked && o.Action == Evict {
		err = hint.With(err, "let the disruption budget allow an eviction, or override it with --disable-eviction")
	} else if o.State == Terminating && r.Marker == MarkerKept {
		err = hint.With(err, "if it never stops, skip it with: kubectl annotate pod -n %s %s %s=false", o.Namespace, o.Name, optOutAnnotation)
	}
	return hint.Mark(ErrTryAgain, err)
}

// Table writes one row for each pod.
func Table(page *report.Page, outcomes []Outcome) {
	rows := make([][]string, len(outcomes))
	for i, o := range outcomes {
		rows[i] = []string{o.Namespace + "/" + o.Name, string(o.Action), cmp.Or(string(o.State), "-"), o.Reason}
	}
	page.Table([]string{"POD", "ACTION", "STATE", "REASON"}, rows)
}
