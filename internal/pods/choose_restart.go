package pods

import (
	"cmp"
	"fmt"
)

const reasonOptedOut = "annotated " + optOutAnnotation + `: "false"`

// ownership is what must own a pod for it to be restarted.
type ownership int

const (
	// needController asks for a controller other than a Job, which would lose its work.
	needController ownership = iota
	needOwner
	needNothing
)

// restartRule chooses the pods to restart.
type restartRule struct {
	self self
	// paths is nil to take pods whatever they mount.
	paths     *pathMatcher
	ownership ownership
	// round, if set, limits the rule to stale pods.
	round *Round
	// anyStaleMount takes the pods that hold a stale mount, whatever its path.
	// Outside a round, it takes no others.
	anyStaleMount bool
	mountsOf      mountsOf
}

func (r restartRule) choose(p *pod) choice {
	target := r.round.target(p.uid)
	reason := "runs on this node"
	switch {
	case r.anyStaleMount && r.staleMount(p) != "":
		reason = r.staleMount(p)
	case r.anyStaleMount && r.round == nil:
		return choice{}
	case r.paths != nil:
		switch mount := r.paths.match(p); {
		case mount != "":
			reason = "mounts " + mount
		case target != nil && target.Action != Skip: // An earlier pass had other host paths.
			reason = "already chosen for this restart"
		case r.paths.pinned(p) != "":
			return skip("pinned to an old revision")
		default:
			return choice{}
		}
	}
	switch {
	case r.self.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.terminating && p.optedOut:
		return skip(reasonOptedOut) // This is the way out of a round that a finalizer would never let end.
	case p.terminating && target != nil:
		return remove(reasonTerminating) // An earlier pass evicted it, and this one waits for it.
	case p.terminating:
		return skip(reasonTerminating)
	case p.finished():
		return skip(fmt.Sprintf("finished (%s)", p.phase))
	case r.ownership == needController && p.controller.kind == "":
		return skip("it has no controller, so nothing would replace it")
	case r.ownership == needController && p.controller.kind == "Job":
		return skip("belongs to a Job")
	case r.ownership == needOwner && !p.hasOwner:
		return skip("it has no owner")
	case p.optedOut:
		return skip(reasonOptedOut)
	case p.startedAt.IsZero():
		return skip("has not started a container")
	case r.round == nil:
		return remove(reason)
	}
	state, why := r.staleness(p)
	if state != stale {
		return skip(string(state) + ": " + why)
	}
	chosen := remove(cmp.Or(r.staleMount(p), reason))
	chosen.forStaleMount = r.anyStaleMount && r.paths.match(p) == ""
	return chosen
}
