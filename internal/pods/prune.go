package pods

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// PruneOptions are the options of Prune.
type PruneOptions struct {
	Options
	// Phases is empty for both Succeeded and Failed. Commas may part the names in one.
	Phases []string
	// OlderThan counts from when a pod finished.
	OlderThan time.Duration
	AllNodes  bool
}

// Prune deletes finished pods, one by one: the API has no collection delete
// across namespaces, and a node may not use the one within a namespace.
func Prune(ctx context.Context, local Node, o PruneOptions) (*Result, error) {
	o.DisableEviction = true
	return run(ctx, local, o.Options, func(ctx context.Context, s *session) error {
		rule, err := o.rule()
		if err != nil {
			return err
		}
		if o.AllNodes {
			err = s.connect()
			s.query = kube.PodQuery{AllNodes: true, Namespace: o.Namespace, Labels: o.Labels, Fields: o.Fields}
		} else {
			err = s.connectToNode(ctx)
		}
		if err != nil {
			return err
		}
		// A selector may hide the running pod that shows a Job to be unfinished.
		view, pods, err := s.survey(ctx, s.Namespace)
		if err != nil {
			return err
		}
		rule.self = s.self
		if rule.runningJobs, err = s.runningJobs(ctx, view.pods, pods, rule.judge); err != nil {
			return err
		}
		e := &engine{session: s, judge: rule.judge}
		e.plan(pods)
		return e.act(ctx, apart(e.tasks))
	})
}

// pruneRule picks the pods to prune.
type pruneRule struct {
	self        self
	phases      []corev1.PodPhase
	olderThan   time.Duration
	now         time.Time
	runningJobs map[controller]bool
}

func (o PruneOptions) rule() (*pruneRule, error) {
	if o.OlderThan < 0 {
		return nil, fmt.Errorf("--older-than must not be negative, as %s is", o.OlderThan)
	}
	finished := []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}
	rule := &pruneRule{olderThan: o.OlderThan, now: time.Now()}
	if len(o.Phases) == 0 {
		rule.phases = finished
		return rule, nil
	}
	for name := range strings.SplitSeq(strings.Join(o.Phases, ","), ",") {
		i := slices.IndexFunc(finished, func(phase corev1.PodPhase) bool { return strings.EqualFold(string(phase), name) })
		if i < 0 {
			return nil, hint.With(fmt.Errorf("cannot prune phase %q: it is not that of a finished pod", name),
				"use --phase Succeeded or --phase Failed")
		}
		rule.phases = append(rule.phases, finished[i])
	}
	return rule, nil
}

func (r *pruneRule) judge(p *pod) verdict {
	switch {
	case !slices.Contains(r.phases, p.phase):
		return verdict{}
	case r.self.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.terminating:
		return skip(reasonTerminating)
	case r.olderThan > 0 && r.now.Sub(p.finishedAt) < r.olderThan:
		return skip(fmt.Sprintf("finished less than %s ago", r.olderThan))
	case r.runningJobs[p.controller]:
		return skip(fmt.Sprintf("its Job %s is still running", p.controller.name))
	}
	return remove(fmt.Sprintf("finished (%s)", p.phase))
}
