package pods

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
)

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
