package pods

import (
	"context"
	"maps"
	"slices"
	stdsync "sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// relistEvery bounds the time that a watch can be silently dead.
const relistEvery = 20 * time.Second

// podCache is a node's pods as the server last reported them. Its query has no label
// or field selector, under which a pod that merely changed would seem gone.
type podCache struct {
	query   kube.PodQuery
	version string

	mu   stdsync.Mutex
	pods podSet
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// load lists the node's pods in one namespace, or in all. It also returns those
// of them that the operator's selectors cover.
func (c *command) load(ctx context.Context, namespace string) (pc *podCache, selected []*pod, err error) {
	pc = &podCache{query: kube.PodQuery{Node: c.query.Node, Namespace: namespace}, changed: make(chan struct{})}
	if c.query.AllNodes {
		pc.query = c.query // A whole cluster has too many pods to list them all.
	}
	if pc.pods, pc.version, err = c.list(ctx, pc.query); err != nil {
		return nil, nil, err
	}
	covered := pc.pods
	if c.query != pc.query {
		// Only the server knows every field that a selector may name.
		if covered, _, err = c.list(ctx, c.query); err != nil {
			return nil, nil, err
		}
	}
	return pc, slices.DeleteFunc(pc.pods.sorted(), func(p *pod) bool { return covered[p.uid] == nil }), nil
}

// follow keeps the cache current until ctx ends or a list fails. However a
// watch ends, it lists again, so credentials that may not watch still work.
func (pc *podCache) follow(ctx context.Context, c *command) error {
	for attempt := 1; ; attempt++ {
		pc.watch(ctx, c.client)
		if !sleep(ctx, min(backoff(attempt), time.Second)) {
			return nil
		}
		if err := pc.reload(ctx, c); err != nil {
			return err
		}
	}
}

func (pc *podCache) reload(ctx context.Context, c *command) error {
	pods, version, err := c.list(ctx, pc.query)
	if err == nil {
		pc.version = version
		pc.update(func() { pc.pods = pods })
	}
	return err
}

func (pc *podCache) watch(ctx context.Context, client *kube.Client) {
	ctx, cancel := context.WithTimeout(ctx, relistEvery)
	defer cancel()
	watcher, err := client.WatchPods(ctx, pc.query, pc.version)
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		p, ok := event.Object.(*corev1.Pod)
		if !ok {
			return
		}
		pc.version = p.ResourceVersion
		pc.update(func() {
			if event.Type == watch.Deleted {
				delete(pc.pods, p.UID)
			} else {
				pc.pods.put(pc.query, p)
			}
		})
	}
}

func (pc *podCache) snapshot() podSet {
	pc.mu.Lock()
	defer pc.mu.Unlock()
	return maps.Clone(pc.pods)
}

// await reports whether the condition was met before ctx ended.
func (pc *podCache) await(ctx context.Context, condition func(podSet) bool) bool {
	for {
		pc.mu.Lock()
		met, changed := condition(pc.pods), pc.changed
		pc.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
		}
	}
}

// awaitFor is await with a time limit.
func (pc *podCache) awaitFor(ctx context.Context, limit time.Duration, condition func(podSet) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return pc.await(ctx, condition)
}

func (pc *podCache) update(change func()) {
	pc.mu.Lock()
	defer pc.mu.Unlock()
	change()
	close(pc.changed)
	pc.changed = make(chan struct{})
}

// latest gives a pod as it is now, or nil if it is gone. Without a cache it gives the pod itself.
func (pc *podCache) latest(p *pod) *pod {
	if pc == nil {
		return p
	}
	pc.mu.Lock()
	defer pc.mu.Unlock()
	return pc.pods[p.uid]
}
