package pods

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

// choice is what a rule says about one pod. The zero value means that the pod
// has nothing to do with the command, and is left out of the report.
type choice struct {
	remove bool
	reason string
	// waits says why a pod that should go may not go yet.
	waits string
	// forStaleMount means that the pod mounts no watched path, so a stale mount is the only cause.
	forStaleMount bool
	// missingFlags are the flags without which this pod stops the whole command.
	missingFlags string
}

func remove(reason string) choice { return choice{remove: true, reason: reason} }
func skip(reason string) choice   { return choice{reason: reason} }

// rule is asked about each pod at each step.
type rule func(*pod) choice

// The reasons that more than one rule gives.
const (
	reasonSelf        = "hook-sync runs in it"
	reasonMirror      = "a mirror pod"
	reasonTerminating = "already terminating"
	reasonOptedOut    = "annotated " + optOutAnnotation + `: "false"`
)

// ownership is what must own a pod for it to be restarted.
type ownership int

const (
	// needController is for "pods restart". It asks for a controller that brings the pod back.
	needController ownership = iota
	// needOwner and needNothing are for kill-host-pods, which does as the script of that name.
	needOwner
	needNothing
)

// restartRule chooses the pods to restart: those that need it, and whose
// replacement can start and would be better off.
type restartRule struct {
	self self
	// anyPath takes pods whatever they mount.
	anyPath   bool
	ownership ownership
	// anyStaleMount takes the pods that hold a stale mount, whatever its path.
	// Outside a round, it takes no others.
	anyStaleMount bool
	// taints are those that keep new pods off the node.
	taints []corev1.Taint

	// round, if set, limits the rule to the pods that need a restart. The fields below it are for that.
	round *Round
	// earlier are the times when the same revision was current before.
	earlier []Period
	now     time.Time
}

func (r restartRule) choose(p *pod) choice {
	target := r.round.target(p.uid)
	var reason string
	switch {
	case r.anyStaleMount && r.staleMount(p) != "":
		reason = r.staleMount(p)
	case r.anyStaleMount && r.round == nil:
		return choice{}
	case r.anyPath:
		reason = "runs on this node"
	case p.watchedPath() != "":
		reason = "mounts " + p.watchedPath()
	case target.isWanted(): // An earlier pass had other host paths.
		reason = "already chosen for this restart"
	case p.oldRevisionPath() != "":
		return skip("pinned to an old revision")
	default:
		return choice{}
	}
	if p.terminating && !p.optedOut && target != nil {
		return remove(reasonTerminating) // An earlier pass evicted it, and this one waits for it.
	}
	if why := r.whyNever(p); why != "" {
		return skip(why)
	}
	chosen := remove(reason)
	if r.round != nil {
		if why := r.whyNotNeeded(p); why != "" {
			return skip(why)
		}
		chosen.reason, chosen.forStaleMount = cmp.Or(r.staleMount(p), reason), r.anyStaleMount && p.watchedPath() == ""
	}
	if r.ownership == needController {
		chosen.waits = r.whyNotYet(p)
	}
	return chosen
}

// whyNever says why a pod is not to be restarted, however much it needs that.
func (r restartRule) whyNever(p *pod) string {
	switch {
	case r.self.is(p):
		return reasonSelf
	case p.mirror:
		return reasonMirror
	case p.terminating && p.optedOut:
		return reasonOptedOut // This is the way out of a round that a finalizer would never let end.
	case p.terminating:
		return reasonTerminating
	case p.finished():
		return fmt.Sprintf("finished (%s)", p.phase)
	case r.ownership == needController && p.controller.kind == "":
		return "it has no controller, so nothing would replace it"
	case r.ownership == needController && p.controller.kind == "Job":
		return "belongs to a Job"
	case r.ownership == needController && p.restartPolicy != corev1.RestartPolicyAlways:
		return fmt.Sprintf("its restartPolicy is %s, so it would lose its work", p.restartPolicy)
	case r.ownership == needOwner && !p.hasOwner:
		return "it has no owner"
	case p.optedOut:
		return reasonOptedOut
	case p.pathLeftToHost() != "":
		return "it mounts " + p.pathLeftToHost() + ", so it is left to the hook-sync that is installed on the host"
	case p.startedAt.IsZero():
		return "has not started a container"
	}
	return ""
}

// whyNotYet says why a replacement could not start now, or would be worse off.
func (r restartRule) whyNotYet(p *pod) string {
	if i := slices.IndexFunc(p.findings, func(f mounts.Finding) bool { return f.MustWait }); i >= 0 {
		return "mounts " + p.findings[i].HostPath + ": " + p.findings[i].Reason
	}
	for _, taint := range r.taints {
		switch {
		case !p.pinned || p.tolerates(taint):
		case taint == cordonTaint:
			return "it can come back only on this node, which is cordoned"
		default:
			return "it can come back only on this node, and does not tolerate the taint " + taint.ToString()
		}
	}
	return ""
}

// The reason to leave a pod out of a round begins with one of these.
const (
	notNeeded = "needs no restart: "
	notKnown  = "not known to need a restart: "
)

// whyNotNeeded is empty if a pod still holds what the last refresh replaced. The round is
// asked last and can only spare a pod, so that no evidence can get a replacement restarted.
func (r restartRule) whyNotNeeded(p *pod) string {
	why := r.whyUpToDate(p)
	if why == "" && r.round.mayBeReplacement(p) {
		return notNeeded + "created after the restart began"
	}
	return why
}

// whyUpToDate lets a pod's mounts decide for the layout's default paths. Start
// times decide where the mounts are unknown, and for the paths that someone has
// listed: there, a pod may need a restart to read new files in the same folder.
func (r restartRule) whyUpToDate(p *pod) string {
	if r.staleMount(p) != "" {
		return ""
	}
	anyStale := len(mounts.With(mounts.Stale, p.findings)) > 0
	paths := slices.DeleteFunc(slices.Clone(p.hostPaths), func(h hostPath) bool { return !h.isWatched() })
	if len(paths) == 0 {
		// The pod is a target that an earlier pass chose with other options.
		if anyStale {
			return ""
		}
		// Its start time says nothing about a path that the refresh did not touch.
		if t := r.round.target(p.uid); t != nil && t.ForStaleMount {
			return notKnown + "none of its mounts is known to be stale"
		}
		paths = p.hostPaths
	}
	undecided := slices.DeleteFunc(slices.Clone(paths), func(h hostPath) bool {
		return !h.isListed && (r.anyStaleMount || h.isDefault) && knownFresh(h.name, p.findings)
	})
	switch started := p.startWith(undecided); {
	case len(undecided) == 0 && len(paths) > 0:
		return notNeeded + "its mounts are current"
	case !anyStale && startedWithin(p, r.earlier):
		return notNeeded + "started when this revision was current before"
	case started.IsZero():
		return notKnown + "has not started a container"
	case started.After(r.round.Since) && inFuture(started, r.now):
		return notKnown + "its start time is in the future"
	case started.After(r.round.Since):
		return notNeeded + "started after the refresh"
	}
	return ""
}

// staleMount describes the first stale mount that counts for the rule, or is empty.
func (r restartRule) staleMount(p *pod) string {
	for _, f := range p.findings {
		if f.Status == mounts.Stale && (r.anyStaleMount || p.firstPath(func(h hostPath) bool { return h.name == f.HostPath && h.isDefault }) != "") {
			return "mounts " + f.HostPath + ": " + f.Reason
		}
	}
	return ""
}

// knownFresh reports whether a running container holds a path, and each that does is fresh.
func knownFresh(name string, findings []mounts.Finding) bool {
	holders := slices.DeleteFunc(slices.Clone(findings), func(f mounts.Finding) bool { return f.HostPath != name && f.Volume != name })
	return len(holders) > 0 && len(mounts.With(mounts.Fresh, holders)) == len(holders)
}

// startedWithin reports whether each container started in one of the periods. Start
// times are cut to whole seconds, and one that could lie outside does not count.
func startedWithin(p *pod, periods []Period) bool {
	return len(p.starts) > 0 && !slices.ContainsFunc(p.starts, func(start time.Time) bool {
		return !slices.ContainsFunc(periods, func(in Period) bool { return !start.Before(in.From) && !start.Add(time.Second).After(in.Until) })
	})
}

// startWith returns the pod's start, or the earlier start of a finished init
// container that mounted one of the paths. That container does not run again when
// the others restart, so the files that it installed may be the old ones
// (https://github.com/flannel-io/flannel/issues/1721).
func (p *pod) startWith(paths []hostPath) time.Time {
	start := p.startedAt
	for _, init := range p.finishedInits {
		mountsOne := slices.ContainsFunc(init.mounts, func(m mounts.Mount) bool {
			return slices.ContainsFunc(paths, func(h hostPath) bool { return h.name == m.Path() })
		})
		if mountsOne && init.startedAt.Before(start) {
			start = init.startedAt
		}
	}
	return start
}
