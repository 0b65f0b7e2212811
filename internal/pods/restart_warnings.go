package pods

import (
	"context"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/kube"
)

func (r *restart) warnOfPinned(pods []*pod) {
	for _, p := range pods {
		if r.rule.paths != nil && !p.finished() && r.rule.paths.pinned(p) != "" {
			r.result.warn(`pod %s mounts %s, which is pinned to an old revision: a restart would not help, so mount it through "current"`,
				p, r.rule.paths.pinned(p))
		}
	}
}

// warnOfNoMatch names the paths if no pod mounts one, since they may be the wrong ones.
func (r *restart) warnOfNoMatch(pods []*pod) {
	hasTargets := r.round != nil && len(r.round.Targets) > 0
	if r.rule.paths == nil || hasTargets || slices.ContainsFunc(pods, func(p *pod) bool { return r.rule.paths.match(p) != "" }) {
		return
	}
	if len(r.local.HostPaths) == 0 {
		r.result.warn("no pod matches, because the list of host paths is empty")
		return
	}
	which := "pod"
	if r.Namespace+r.Labels+r.Fields != "" {
		which = "selected pod"
	}
	r.result.warn("no %s on this node mounts %s", which, strings.Join(r.local.HostPaths, " or "))
}

func (r *restart) warnOfSkew(ctx context.Context, p plan) {
	if len(p.tasks) > 0 && r.node != nil {
		r.result.Warnings = append(r.result.Warnings, kube.SkewWarnings(ctx, r.client.Credentials, r.node.Status.NodeInfo.KubeletVersion)...)
	}
}
