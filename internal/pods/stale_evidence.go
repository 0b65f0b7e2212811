package pods

import (
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

// byEvidence lets a pod's mounts decide for the layout's default paths. Start
// times decide where the mounts are unknown, and for the paths that someone has
// listed: there, a pod may need a restart to read new files in the same folder.
func (r restartRule) byEvidence(p *pod) (freshness, string) {
	if why := r.staleMount(p); why != "" {
		return stale, why
	}
	paths := slices.DeleteFunc(slices.Clone(p.hostPaths), func(name string) bool { return !r.paths.isWatched(name) })
	if len(paths) == 0 {
		// The pod is a target that an earlier pass chose with other options.
		if len(mounts.With(mounts.Stale, r.findings(p))) > 0 {
			return stale, "holds a stale mount"
		}
		// Its start time says nothing about a path that the refresh did not touch.
		if t := r.round.target(p.uid); t != nil && t.ForStaleMount {
			return unknown, "none of its mounts is known to be stale"
		}
		paths = p.hostPaths
	}
	undecided := slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		return r.mountsDecide(name) && knownFresh(name, r.findings(p))
	})
	if len(undecided) == 0 && len(paths) > 0 {
		return fresh, "its mounts are current"
	}
	return byStartTime(p.startWith(undecided), r.round.Since, r.round.now)
}

func (r restartRule) mountsDecide(name string) bool {
	return !r.paths.isListed(name) && (r.anyStaleMount || r.paths.isDefault(name))
}

func (r restartRule) findings(p *pod) []mounts.Finding {
	if r.mountsOf == nil {
		return nil
	}
	return r.mountsOf(p)
}

// staleMount describes the first stale mount that counts for the rule, or is empty.
func (r restartRule) staleMount(p *pod) string {
	for _, f := range mounts.With(mounts.Stale, r.findings(p)) {
		if r.anyStaleMount || r.paths.isDefault(f.HostPath) {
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

// startWith returns the pod's start, or the earlier start of a finished init
// container that mounted one of the paths. That container does not run again when
// the others restart, so the files that it installed may be the old ones
// (https://github.com/flannel-io/flannel/issues/1721).
func (p *pod) startWith(paths []string) time.Time {
	start := p.startedAt
	for _, init := range p.finishedInits {
		mountsOne := slices.ContainsFunc(init.mounts, func(m mounts.Mount) bool { return slices.Contains(paths, m.Path()) })
		if mountsOne && init.startedAt.Before(start) {
			start = init.startedAt
		}
	}
	return start
}
