package pods

import "slices"

// choice is what a rule says about one pod. The zero value means that the pod
// has nothing to do with the command, and is left out of the report.
type choice struct {
	remove bool
	reason string
	// forStaleMount means that the pod mounts no watched path, so a stale mount is the only cause.
	forStaleMount bool
	// missingFlags are the flags without which this pod stops the whole command.
	missingFlags string
}

func remove(reason string) choice { return choice{remove: true, reason: reason} }
func skip(reason string) choice   { return choice{reason: reason} }

// rule is asked about a pod when the plan is made, and again just before the pod is removed.
type rule func(*pod) choice

// The reasons that more than one rule gives.
const (
	reasonSelf        = "hook-sync runs in it"
	reasonMirror      = "a mirror pod"
	reasonTerminating = "already terminating"
)

// plan is what a command means to do. A real run and a dry run make the same one.
type plan struct {
	rule rule
	// outcomes has an entry for each pod that is to be removed or skipped.
	outcomes []Outcome
	tasks    []*task
}

// task is one pod to remove.
type task struct {
	pod *pod
	// why is the reason for which the pod was chosen.
	why string
	// outcome points into the plan's outcomes. evictor.mu guards it.
	outcome *Outcome
	// sent is set once a request of ours may have removed the pod.
	sent bool
}

func newPlan(pods []*pod, choose rule, action Action) plan {
	// The tasks point into the outcomes, so that slice must never be moved.
	result := plan{rule: choose, outcomes: make([]Outcome, 0, len(pods))}
	for _, p := range pods {
		c := choose(p)
		if c == (choice{}) {
			continue
		}
		result.outcomes = append(result.outcomes, p.skipped(c.reason))
		if c.remove {
			o := &result.outcomes[len(result.outcomes)-1]
			o.Action, o.State = action, Planned
			result.tasks = append(result.tasks, &task{pod: p, why: c.reason, outcome: o})
		}
	}
	return result
}

// removesPod reports whether the plan has removed a pod, or in a dry run would.
func (p plan) removesPod() bool {
	return slices.ContainsFunc(p.tasks, func(t *task) bool {
		return !t.pod.terminating && slices.Contains([]State{Planned, Terminating, Done}, t.outcome.State)
	})
}
