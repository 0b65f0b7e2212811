package pods

import (
	"fmt"
	"time"
)

// verdict is a filter's answer for one pod. The zero value means that the pod
// has nothing to do with the command, and is left out of the report.
type verdict struct {
	remove bool
	reason string
	// needs holds the flags without which the pod stops the whole command.
	needs string
}

func remove(reason string) verdict { return verdict{remove: true, reason: reason} }
func skip(reason string) verdict   { return verdict{reason: reason} }

// filter judges a pod when the plan is made, and again just before acting on it.
type filter func(*pod) verdict

// The reasons that more than one filter gives.
const (
	reasonSelf        = "hook-sync runs in it"
	reasonMirror      = "a mirror pod"
	reasonTerminating = "already terminating"
)

// ownership is what must own a pod for it to be restarted.
type ownership int

const (
	// needController asks for a controller other than a Job, which would lose its work.
	needController ownership = iota
	needOwner
	needNothing
)

// restartRule picks the pods to restart.
type restartRule struct {
	self self
	// paths is nil to take pods whatever they mount.
	paths     *pathMatcher
	ownership ownership
	// round, if set, limits the rule to stale pods.
	round *Round
}

func (r restartRule) judge(p *pod) verdict {
	target := r.round.target(p.uid)
	reason := "runs on this node"
	if r.paths != nil {
		switch mount := r.paths.match(p); {
		case mount != "":
			reason = "mounts " + mount
		case target != nil && target.Action != Skip: // An earlier pass had other host paths.
			reason = "a target of this round"
		case r.paths.pinned(p) != "":
			return skip("pinned to an old revision")
		default:
			return verdict{}
		}
	}
	switch {
	case r.self.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.terminating && target != nil:
		return remove(reasonTerminating) // An earlier pass began it. This one waits for it.
	case p.terminating:
		return skip(reasonTerminating)
	case p.finished():
		return skip(fmt.Sprintf("finished (%s)", p.phase))
	case r.ownership == needController && p.controller.kind == "":
		return skip("bare: nothing would replace it")
	case r.ownership == needController && p.controller.kind == "Job":
		return skip("belongs to a Job")
	case r.ownership == needOwner && !p.hasOwner:
		return skip("bare: it has no owner")
	case p.optedOut:
		return skip(fmt.Sprintf("annotated %s: \"false\"", optOutAnnotation))
	case p.startedAt.IsZero():
		return skip("has not started a container")
	case r.round == nil:
		return remove(reason)
	case p.startedAt.After(r.round.Since):
		return skip("fresh: started after the refresh")
	case target == nil && r.round.mayHaveReplaced(p):
		return skip("fresh: came after the round began")
	}
	return remove(reason)
}

// mayHaveReplaced reports whether a pod that is no target, yet seems stale,
// could be a target's replacement. Start times cannot settle that: they are cut
// to whole seconds, and a node without a hardware clock may go back in time.
func (r *Round) mayHaveReplaced(p *pod) bool {
	if !r.resumed {
		return false
	}
	for _, t := range r.Targets {
		if t.sharesController(p) || t.Namespace == p.namespace && t.Name == p.name {
			return true
		}
	}
	return p.startedAt.Add(time.Second).After(r.Since)
}
