package pods

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// missingAfter is how long a DaemonSet may take to replace a pod before that is reported.
	missingAfter = 30 * time.Second
	// startingTime is how long a replacement may take to become Ready before a refresh warns of it.
	startingTime = 2 * time.Minute
	// forgetAfter is when a DaemonSet that has not replaced its pod is taken to be deleted.
	// A node may not read DaemonSets. While the node holds a slot, it never gives up.
	forgetAfter = 24 * time.Hour
)

// replacementState is how far a controller has got with replacing its pods. It is
// empty if there is nothing to wait for.
type replacementState string

const (
	oldPodTerminating   replacementState = "terminating"
	replacementMissing  replacementState = "missing"
	replacementNotReady replacementState = "not-ready"
)

// workload is a controller that a restart takes pods from. It is stored before the
// first eviction, so that the replacements are known after a kill and in later rounds.
type workload struct {
	Namespace string `json:"namespace"`
	// Kind and Name leave the UID out, because an upgrade may create the controller again.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Before lists the pods that it had on this node. Count says how many of them were running.
	Before []types.UID `json:"before"`
	Count  int         `json:"count"`
	// Chosen lists the pods that the restart is to remove. Gone counts those that
	// have gone, and GoneAt is when the last of them went.
	Chosen []types.UID `json:"chosen"`
	Gone   int         `json:"gone,omitempty"`
	GoneAt time.Time   `json:"goneAt,omitzero"`

	// State, and the Pod that it is about, are as of the last look.
	State replacementState `json:"state,omitempty"`
	Pod   string           `json:"pod,omitempty"`
	// Since is when State last changed.
	Since time.Time `json:"since,omitzero"`
}

func (w *workload) owns(p *pod) bool {
	return p.namespace == w.Namespace && (w.Kind != "" && p.controller.kind == w.Kind && p.controller.name == w.Name || slices.Contains(w.Chosen, p.uid))
}

// begun reports whether one of the chosen pods has gone or is going.
func (w *workload) begun(present podSet) bool {
	return slices.ContainsFunc(w.Chosen, func(uid types.UID) bool { return present[uid] == nil || present[uid].terminating })
}

// withTasks adds the tasks' pods to the workloads. A workload that has begun keeps
// what it knows, since its replacements may be among the pods to restart this time.
func withTasks(workloads []*workload, tasks []*task, present podSet) []*workload {
	for _, t := range tasks {
		i := slices.IndexFunc(workloads, func(w *workload) bool { return w.owns(t.pod) })
		if i < 0 {
			i = len(workloads)
			workloads = append(workloads, &workload{Namespace: t.pod.namespace, Kind: t.pod.controller.kind, Name: t.pod.controller.name})
		}
		w := workloads[i]
		if !w.begun(present) || w.Before == nil {
			w.Before, w.Count = nil, 0
			for _, p := range append(present.siblingsOf(t.pod), t.pod) {
				w.Before = append(w.Before, p.uid)
				if w.Kind != "" && (p == t.pod || !p.terminating && !p.finished()) {
					w.Count++
				}
			}
			slices.Sort(w.Before)
		}
		if !slices.Contains(w.Chosen, t.pod.uid) {
			w.Chosen = append(w.Chosen, t.pod.uid)
		}
	}
	return workloads
}

// look brings the workload up to date with the node's pods, which are sorted by name.
func (w *workload) look(pods []*pod, present podSet, now time.Time) {
	gone := len(slices.DeleteFunc(slices.Clone(w.Chosen), func(uid types.UID) bool { return present[uid] != nil }))
	if gone != w.Gone || w.GoneAt.After(now) {
		w.Gone, w.GoneAt = gone, now
	}
	state, name := replacementState(""), ""
	if w.begun(present) {
		state, name = w.progress(pods)
	}
	if state != w.State || name != w.Pod {
		w.State, w.Pod, w.Since = state, name, now
	}
}

func (w *workload) progress(pods []*pod) (state replacementState, name string) {
	running := 0
	var leaving *pod
	for _, p := range pods {
		switch {
		case !w.owns(p):
		case p.terminating && slices.Contains(w.Chosen, p.uid):
			leaving = p
		case p.terminating || p.finished():
		case !p.ready && !p.optedOut && !slices.Contains(w.Before, p.uid):
			return replacementNotReady, p.name
		default:
			running++
		}
	}
	switch {
	case running >= w.Count, w.Kind == "DaemonSet" && running > 0, leaving != nil && leaving.optedOut:
		return "", ""
	case leaving != nil:
		return oldPodTerminating, leaving.name
	}
	return replacementMissing, ""
}

// waitsFor says what the restart of this workload still waits for, or "" for nothing.
// Only a DaemonSet's replacement must come to this node. Any other that does not
// come soon has gone to another node, where we cannot see it.
func (w *workload) waitsFor(now time.Time) string {
	switch {
	case w.State == replacementNotReady:
		return fmt.Sprintf("replacement %s/%s is not Ready", w.Namespace, w.Pod)
	case w.State == oldPodTerminating:
		return fmt.Sprintf("pod %s/%s is still terminating", w.Namespace, w.Pod)
	case w.State == replacementMissing && (w.Kind == "DaemonSet" || now.Sub(w.GoneAt).Abs() < schedulingTime):
		return fmt.Sprintf("%s %s/%s has no replacement on this node yet", w.Kind, w.Namespace, w.Name)
	}
	return ""
}

// starting says what the first workload waits for, unless one has waited too long.
func starting(workloads []*workload, now time.Time) (first string) {
	for _, w := range workloads {
		what := w.waitsFor(now)
		if what != "" && now.Sub(w.GoneAt).Abs() >= startingTime {
			return ""
		}
		first = cmp.Or(first, what)
	}
	return first
}

// Replacement is a pod that replaces a restarted one, and is not Ready.
type Replacement struct {
	Namespace string `json:"namespace"`
	// Name is empty if a DaemonSet has not created the pod.
	Name       string    `json:"name"`
	Controller string    `json:"controller"`
	Reason     string    `json:"reason"`
	Since      time.Time `json:"since"`
}

// unready lists the replacements that are worth reporting.
func unready(workloads []*workload, now time.Time) (found []Replacement) {
	for _, w := range workloads {
		overdue := w.State == replacementMissing && w.Kind == "DaemonSet" && now.Sub(w.Since).Abs() >= missingAfter
		if w.State == replacementNotReady || overdue {
			found = append(found, Replacement{w.Namespace, w.Pod, w.Kind + "/" + w.Name, w.waitsFor(now), w.Since})
		}
	}
	return found
}
