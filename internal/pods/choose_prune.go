package pods

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/report"
)

// pruneRule chooses the pods to prune.
type pruneRule struct {
	self        self
	phases      []corev1.PodPhase
	olderThan   time.Duration
	now         time.Time
	runningJobs map[controller]bool
}

func (r *pruneRule) choose(p *pod) choice {
	switch {
	case !slices.Contains(r.phases, p.phase):
		return choice{}
	case r.self.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.terminating:
		return skip(reasonTerminating)
	case r.olderThan > 0 && r.now.Sub(p.finishedAt) < r.olderThan:
		return skip(fmt.Sprintf("finished less than %s ago", report.Duration(r.olderThan)))
	case r.runningJobs[p.controller]:
		return skip(fmt.Sprintf("its Job %s is still running", p.controller.name))
	}
	return remove(fmt.Sprintf("finished (%s)", p.phase))
}
