package pods

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// terminationLimit is how long a pod that this command did not remove may delay
// its siblings by terminating.
const terminationLimit = 10 * time.Minute

// queue is the pods of one controller, which go one after another.
type queue struct {
	tasks []*task
	// old holds the controller's pods that are not replacements. It is nil if the
	// tasks need not wait for their siblings.
	old map[types.UID]bool
	// gone counts the controller's pods that have gone, the last of them at lastGone.
	gone     int
	lastGone time.Time
}

// queuePerPod lets every pod go without regard to the others.
func queuePerPod(tasks []*task) []*queue {
	queues := make([]*queue, len(tasks))
	for i := range tasks {
		queues[i] = &queue{tasks: tasks[i : i+1 : i+1]}
	}
	return queues
}

// queuePerController groups the tasks. Given a round, each queue carries on
// where an earlier pass left it.
func queuePerController(tasks []*task, present podSet, round *Round) []*queue {
	var queues []*queue
	known := map[string]*queue{}
	for _, t := range tasks {
		key := t.pod.namespace + "/" + t.pod.controller.key()
		q := known[key]
		if q == nil || t.pod.controller.kind == "" {
			q = &queue{old: map[types.UID]bool{t.pod.uid: true}}
			for _, p := range present.siblingsOf(t.pod) {
				q.old[p.uid] = round == nil || round.target(p.uid) != nil || slices.Contains(round.Siblings, p.uid)
			}
			if round != nil {
				q.gone, q.lastGone = round.goneOf(t.pod, present)
			}
			known[key], queues = q, append(queues, q)
		}
		q.tasks = append(q.tasks, t)
	}
	for _, q := range queues {
		slices.SortStableFunc(q.tasks, func(a, b *task) int { return urgency(b.pod) - urgency(a.pod) })
	}
	return queues
}

// resume makes the queue wait for the replacements that an earlier command has left.
// It is for a restart of stale mounts, which is tried again but has no round.
func (q *queue) resume(workloads []*workload) {
	i := slices.IndexFunc(workloads, func(w *workload) bool { return w.owns(q.tasks[0].pod) })
	if i < 0 {
		return
	}
	w := workloads[i]
	q.gone, q.lastGone = w.Gone, w.GoneAt
	for uid := range q.old {
		q.old[uid] = slices.Contains(w.Before, uid) || slices.Contains(w.Chosen, uid)
	}
}

// urgency puts first the pods whose loss costs nothing. Replacing one that is
// not Ready may also be what makes room in the budget for the others.
func urgency(p *pod) int {
	switch {
	case p.terminating:
		return 2
	case !p.ready:
		return 1
	}
	return 0
}

// delaysSiblings reports whether a pod is terminating, and worth waiting for. One
// that has a finalizer and was not evicted may be meant to stay.
func delaysSiblings(p *pod, now time.Time) bool {
	return p.terminating && !p.optedOut && (p.evicted || len(p.finalizers) == 0) && now.Sub(p.deletedAt) < terminationLimit
}

// stuck reports whether a terminating pod shows no sign of going: a finalizer holds
// it after its containers have stopped, or its grace period ended a while ago.
func stuck(p *pod, now time.Time) bool {
	return p.terminating && (p.stopped && len(p.finalizers) > 0 || now.Sub(p.graceEnds) > time.Minute)
}

// noteReplacementsOf treats the pods created since a pod's deletion as its
// replacements: a ReplicaSet does not wait for the old pod to go.
func (q *queue) noteReplacementsOf(deleted *pod, present podSet) {
	for uid := range q.old {
		isTask := slices.ContainsFunc(q.tasks, func(t *task) bool { return t.pod.uid == uid })
		if p := present[uid]; p != nil && !isTask && !p.createdAt.Before(deleted.deletedAt) {
			delete(q.old, uid)
		}
	}
}

// replacements gives the controller's new pods on this node, sorted by name.
func (q *queue) replacements(present podSet) []*pod {
	return slices.DeleteFunc(present.siblingsOf(q.tasks[0].pod), func(p *pod) bool {
		return q.old[p.uid] || p.terminating || p.finished()
	})
}
