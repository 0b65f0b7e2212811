package pods

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// PruneOptions are the options of Prune.
type PruneOptions struct {
	Options
	// Phases is empty for both Succeeded and Failed. An item may hold several names, with commas between them.
	Phases []string
	// OlderThan counts from when a pod finished.
	OlderThan time.Duration
	AllNodes  bool
}

// Prune deletes finished pods, one by one: the API has no collection delete
// across namespaces, and a node may not use the one within a namespace.
func Prune(ctx context.Context, local Node, o PruneOptions) (*Result, error) {
	o.DisableEviction = true
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		rule, err := o.rule()
		if err != nil {
			return err
		}
		if o.AllNodes {
			err = c.connect(ctx)
			c.query = kube.PodQuery{AllNodes: true, Namespace: o.Namespace, Labels: o.Labels, Fields: o.Fields}
			c.listed = c.query // A whole cluster has too many pods to list them all.
		} else {
			err = c.connectToNode(ctx)
		}
		if err != nil {
			return err
		}
		// A selector may hide the running pod that shows a Job to be unfinished.
		if err := c.listAndSelect(ctx); err != nil {
			return err
		}
		rule.self = c.world.self
		if rule.runningJobs, err = c.runningJobs(ctx, rule.choose); err != nil {
			return err
		}
		c.rule, c.doneWhenAccepted = rule.choose, true
		return c.reconcile(ctx)
	})
}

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

func (o PruneOptions) rule() (*pruneRule, error) {
	if o.OlderThan < 0 {
		return nil, fmt.Errorf("--older-than must not be negative, as %s is", o.OlderThan)
	}
	finished := []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}
	rule := &pruneRule{olderThan: o.OlderThan, now: time.Now()}
	if len(o.Phases) == 0 {
		o.Phases = []string{"Succeeded", "Failed"}
	}
	for name := range strings.SplitSeq(strings.Join(o.Phases, ","), ",") {
		i := slices.IndexFunc(finished, func(phase corev1.PodPhase) bool { return strings.EqualFold(string(phase), name) })
		if i < 0 {
			return nil, hint.With(fmt.Errorf("cannot prune phase %q: a pod in that phase has not finished", name),
				"use --phase Succeeded or --phase Failed")
		}
		rule.phases = append(rule.phases, finished[i])
	}
	return rule, nil
}

// jobTracking stays on a pod until its Job has counted it.
const jobTracking = "batch.kubernetes.io/job-tracking"

// runningJobs finds the Jobs that are still running, among those whose pods the
// rule would remove. A Job is running if one of its pods is unfinished or not yet
// counted. The Job itself is asked too, but a node's credentials may not read it.
func (c *command) runningJobs(ctx context.Context, choose rule) (map[controller]bool, error) {
	running, toAsk := map[controller]bool{}, map[controller]string{}
	for _, p := range c.world.pods {
		if p.controller.kind == "Job" && (!p.finished() || slices.Contains(p.finalizers, jobTracking)) {
			running[p.controller] = true
		}
	}
	for _, p := range c.world.selected {
		if p.controller.kind == "Job" && choose(p).remove {
			toAsk[p.controller] = p.namespace
		}
	}
	var mu sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(c.Concurrency)
	for job, namespace := range toAsk {
		group.Go(func() error {
			runs, err := c.jobRuns(groupCtx, namespace, job)
			if err != nil {
				return c.explain(ctx, fmt.Errorf("cannot tell whether Job \"%s/%s\" is still running: %w", namespace, job.name, kube.Cause(err)))
			}
			mu.Lock()
			defer mu.Unlock()
			running[job] = running[job] || runs
			return nil
		})
	}
	return running, group.Wait()
}

func (c *command) jobRuns(ctx context.Context, namespace string, owner controller) (bool, error) {
	var job struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			CompletionTime *metav1.Time       `json:"completionTime"`
			Conditions     []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err := kube.Retry(func() error {
		return c.client.JSON(ctx, http.MethodGet, "/apis/batch/v1/namespaces/"+namespace+"/jobs/"+url.PathEscape(owner.name), nil, &job)
	})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return false, nil
	}
	ended := job.Status.CompletionTime != nil || slices.ContainsFunc(job.Status.Conditions, func(c metav1.Condition) bool {
		return (c.Type == "Complete" || c.Type == "Failed") && c.Status == metav1.ConditionTrue
	})
	return job.Metadata.UID == owner.uid && !ended, err
}
