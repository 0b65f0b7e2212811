package pods

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// schedulingTime is how long a replacement has to appear on this node before it
	// is taken to have gone to another.
	schedulingTime = 3 * time.Second
	// missingAfter is how long a DaemonSet may take to replace a pod before that is reported.
	missingAfter = 30 * time.Second
	// StartingTime is how long a replacement may take to become Ready before that is unusual.
	StartingTime = 2 * time.Minute
	// forgetAfter is when a DaemonSet that has not replaced its pod is taken to be deleted.
	// A node may not read DaemonSets. While the node holds a slot, it never gives up.
	forgetAfter = 24 * time.Hour
	// terminationLimit is how long after someone else's deletion of a pod we still begin to wait for it.
	terminationLimit = 10 * time.Minute
)

// Workload is a controller that a restart takes pods from.
type Workload struct {
	Owner
	// Before lists the pods that it had on this node, so any other is a replacement.
	// Count says how many of them were running.
	Before []types.UID `json:"before"`
	Count  int         `json:"count"`
	// Chosen lists the pods that are to go, and Templates what they were made from.
	Chosen    []types.UID `json:"chosen"`
	Templates []template  `json:"templates,omitempty"`
}

// begun reports whether one of the chosen pods has gone or is going.
func (w Workload) begun(present podSet) bool {
	return slices.ContainsFunc(w.Chosen, func(uid types.UID) bool { return present[uid] == nil || present[uid].terminating })
}

func (w Workload) isChosen(p *pod) bool      { return slices.Contains(w.Chosen, p.uid) }
func (w Workload) isReplacement(p *pod) bool { return !slices.Contains(w.Before, p.uid) }

// with adds a pod that is to go. old are its controller's pods that are no replacements.
// A workload that has begun keeps what it knows, since its replacements may be among
// the pods to restart this time. Only its Count grows, if it has more pods by now.
func (w Workload) with(p *pod, old []*pod, present podSet) Workload {
	begun := w.begun(present)
	var uids []types.UID
	running := 0
	for _, sibling := range old {
		uids = append(uids, sibling.uid)
		if w.Kind != "" && (!begun && sibling.uid == p.uid || !sibling.terminating && !sibling.finished()) {
			running++
		}
	}
	if begun {
		w.Count = max(w.Count, running)
	} else {
		w.Before, w.Count = uids, running
	}
	if !w.isChosen(p) {
		w.Chosen = append(slices.Clip(w.Chosen), p.uid)
	}
	if !slices.Contains(w.Templates, p.template) {
		w.Templates = append(slices.Clip(w.Templates), p.template)
	}
	return w
}

// replacementState is how far a controller has got with replacing its pods. It is
// empty if there is nothing to wait for.
type replacementState string

const (
	oldPodTerminating   replacementState = "terminating"
	replacementMissing  replacementState = "missing"
	replacementNotReady replacementState = "not-ready"
)

// Awaited is how a workload that has begun stood at the last step. If it is lost,
// its times start again, which only makes a wait longer.
type Awaited struct {
	Owner
	// Gone counts the chosen pods that have gone, and GoneAt is when the last of them went.
	Gone   int       `json:"gone,omitempty"`
	GoneAt time.Time `json:"goneAt,omitzero"`
	// Pod is the one that State is about. Since is when either last changed.
	State replacementState `json:"state,omitempty"`
	Pod   string           `json:"pod,omitempty"`
	Since time.Time        `json:"since,omitzero"`
}

// update brings what was last seen of a workload up to date with its pods.
func (w Workload) update(a Awaited, pods []*pod, present podSet, now time.Time) Awaited {
	a.Owner = w.Owner
	gone := len(slices.DeleteFunc(slices.Clone(w.Chosen), func(uid types.UID) bool { return present[uid] != nil }))
	if gone != a.Gone || a.GoneAt.After(now) {
		a.Gone, a.GoneAt = gone, now
	}
	if state, name := w.progress(pods); state != a.State || name != a.Pod || a.Since.After(now) {
		a.State, a.Pod, a.Since = state, name, now
	}
	return a
}

func (w Workload) progress(pods []*pod) (state replacementState, name string) {
	running := 0
	var leaving *pod
	for _, p := range pods {
		switch {
		case p.terminating && w.isChosen(p):
			leaving = p
		case p.terminating || p.finished():
		case !p.ready && !p.optedOut && w.isReplacement(p):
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
func (a Awaited) waitsFor(now time.Time) string {
	switch {
	case a.State == replacementNotReady:
		return fmt.Sprintf("replacement %s/%s is not Ready", a.Namespace, a.Pod)
	case a.State == oldPodTerminating:
		return fmt.Sprintf("pod %s/%s is still terminating", a.Namespace, a.Pod)
	case a.State == replacementMissing && (a.Kind == "DaemonSet" || a.isJustGone(now)):
		return fmt.Sprintf("%s %s/%s has no replacement on this node yet", a.Kind, a.Namespace, a.Name)
	}
	return ""
}

func (a Awaited) isJustGone(now time.Time) bool {
	return a.State == replacementMissing && now.Sub(a.Since).Abs() < schedulingTime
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

// Replacements lists those that are not Ready, and are worth reporting.
func (s Status) Replacements(now time.Time) (found []Replacement) {
	for _, a := range s.Awaited {
		overdue := a.State == replacementMissing && a.Kind == "DaemonSet" && now.Sub(a.Since).Abs() >= missingAfter
		if a.State == replacementNotReady || overdue {
			found = append(found, Replacement{a.Namespace, a.Pod, a.Kind + "/" + a.Name, a.waitsFor(now), a.Since})
		}
	}
	return found
}

// expect notes that a pod is to go, so that its replacement is awaited.
func (pl *planner) expect(p *pod, old []*pod) {
	i, known := pl.workloadIndex[p.owner()]
	if !known {
		i = len(pl.record.Workloads)
		pl.workloadIndex[p.owner()], pl.record.Workloads = i, append(pl.record.Workloads, Workload{Owner: p.owner()})
	}
	pl.record.Workloads[i] = pl.record.Workloads[i].with(p, old, pl.pods)
}

func (pl *planner) workloadOf(p *pod) (w Workload, known bool) {
	if i, known := pl.workloadIndex[p.owner()]; known {
		return pl.record.Workloads[i], true
	}
	return Workload{}, false
}

// followReplacements finds out how each workload stands.
func (pl *planner) followReplacements() {
	pl.record.Workloads, pl.workloadIndex = slices.Clone(pl.record.Workloads), map[Owner]int{}
	for i, w := range pl.record.Workloads {
		pl.workloadIndex[w.Owner] = i
	}
	for _, t := range pl.tasks {
		pl.expectOthersRemovals(t.pod)
	}
	last := map[Owner]Awaited{}
	for _, a := range pl.last.Awaited {
		last[a.Owner] = a
	}
	pl.status.Awaited = nil
	for _, w := range pl.record.Workloads {
		if w.begun(pl.pods) {
			pl.status.Awaited = append(pl.status.Awaited, w.update(last[w.Owner], pl.owned[w.Owner], pl.pods, pl.now))
			pl.noteUpgrades(w)
		}
	}
}

// expectOthersRemovals treats a sibling that someone else is removing like one of our
// own. One that has a finalizer and was not evicted may be meant to stay.
func (pl *planner) expectOthersRemovals(p *pod) {
	for _, going := range pl.owned[p.owner()] {
		// The server dates a deletion, and this node's clock may be wrong.
		if !going.terminating || going.optedOut || !going.evicted && len(going.finalizers) > 0 || pl.serverNow.Sub(going.deletedAt) >= terminationLimit {
			continue
		}
		// A ReplicaSet does not wait for the old pod to go.
		pl.expect(going, slices.DeleteFunc(slices.Clone(pl.owned[p.owner()]), func(other *pod) bool {
			return other != going && !other.createdAt.Before(going.deletedAt) && !pl.isTask(other)
		}))
	}
}

// noteUpgrades tells of a replacement that differs from the pod that it replaces. An OnDelete
// controller makes it from its newest template, and a node may not read that beforehand.
func (pl *planner) noteUpgrades(w Workload) {
	for _, p := range pl.owned[w.Owner] {
		if len(w.Templates) == 0 || !w.isReplacement(p) || slices.Contains(w.Templates, p.template) {
			continue
		}
		how := "a newer template"
		if old := w.Templates[0].Images; old != p.template.Images {
			how = fmt.Sprintf("the image %s in place of %s", p.template.Images, old)
		}
		text := fmt.Sprintf(`the restart upgraded %s %s/%s on this node: %s has %s; if its updateStrategy is OnDelete and you want to choose the time, `+
			`annotate its pods with %s: "false"`, w.Kind, w.Namespace, w.Name, p.name, how, optOutAnnotation)
		if !slices.Contains(pl.status.Upgraded, text) {
			pl.status.Upgraded, pl.warnings = append(slices.Clip(pl.status.Upgraded), text), append(pl.warnings, text)
		}
	}
}

// firstAwaited says what the first workload that is wanted waits for, or "" if none waits.
func (pl *planner) firstAwaited(wanted func(Owner) bool) string {
	for _, a := range pl.status.Awaited {
		if what := a.waitsFor(pl.now); what != "" && wanted(a.Owner) {
			return what
		}
	}
	return ""
}

// podHealth is how the pods stand that we have asked to evict, and their replacements.
type podHealth struct {
	// down says which of them is down, if one is.
	down string
	// fingerprint stays the same for as long as they all stay up, so it shows a crash between two passes too.
	fingerprint string
	// restarted is set if one has ever restarted a container. crashed names a replacement that has.
	restarted bool
	crashed   string
}

func (pl *planner) podHealth() (health podHealth) {
	health.down = pl.firstAwaited(func(Owner) bool { return true })
	sum := sha256.New()
	fmt.Fprint(sum, pl.record.Refused)
	for _, w := range pl.record.Workloads {
		fmt.Fprint(sum, w.Chosen)
		for _, p := range pl.owned[w.Owner] {
			if p.optedOut || p.finished() || p.terminating || !w.isChosen(p) && !w.isReplacement(p) {
				continue
			}
			fmt.Fprintln(sum, p.uid, p.readySince.Unix(), p.restarts)
			if !p.ready {
				health.down = cmp.Or(health.down, fmt.Sprintf("pod %s is not Ready", p))
			}
			if p.restarts > 0 && w.isReplacement(p) {
				health.crashed = p.String()
			}
			health.restarted = health.restarted || p.restarts > 0
		}
	}
	health.fingerprint = fmt.Sprintf("%.8x", sum.Sum(nil))
	return health
}

// hasStayedUp reports whether no pod has been down or restarted a container for the policy's minReady.
func (pl *planner) hasStayedUp(health podHealth) bool {
	return health.down == "" && pl.now.Sub(pl.last.Steady.at(health.fingerprint, pl.now).Since) >= pl.rollout.Policy.MinReady
}

// forgetReplaced drops the workloads that there is no more reason to look at.
func (pl *planner) forgetReplaced() {
	keep := map[Owner]bool{}
	for _, a := range pl.status.Awaited {
		keep[a.Owner] = a.waitsFor(pl.now) != "" && (a.State != replacementMissing || pl.now.Sub(a.Since) < forgetAfter)
	}
	// The next pass would only store these again.
	for _, t := range pl.tasks {
		keep[t.owner()] = keep[t.owner()] || pl.hasNextPass() || t.answer.isOpen()
	}
	for _, p := range pl.openTargets {
		keep[p.owner()] = true
	}
	count := len(pl.record.Workloads)
	pl.record.Workloads = slices.DeleteFunc(pl.record.Workloads, func(w Workload) bool { return !keep[w.Owner] })
	pl.status.Awaited = slices.DeleteFunc(pl.status.Awaited, func(a Awaited) bool { return !keep[a.Owner] })
	pl.needsNewList = pl.needsNewList || len(pl.record.Workloads) < count
}
