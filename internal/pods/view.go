package pods

import (
	"context"
	stdsync "sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// relistEvery bounds the time that a watch can be silently dead.
const relistEvery = 20 * time.Second

// view is a node's pods as the server last told them. Its query has no label
// or field selector, under which a pod that merely changed would seem gone.
type view struct {
	query   kube.PodQuery
	version string

	mu   stdsync.Mutex
	pods podSet
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// survey lists the node's pods in a namespace, or in all, and picks out those
// that the operator's selectors cover.
func (s *session) survey(ctx context.Context, namespace string) (v *view, selected []*pod, err error) {
	v = &view{query: kube.PodQuery{Node: s.query.Node, Namespace: namespace}, changed: make(chan struct{})}
	if s.query.AllNodes {
		v.query = s.query // A whole cluster's pods are too many to list for context.
	}
	if v.pods, v.version, err = s.list(ctx, v.query); err != nil {
		return nil, nil, err
	}
	covered := v.pods
	if s.query != v.query {
		// Only the server knows every field that a selector may name.
		if covered, _, err = s.list(ctx, s.query); err != nil {
			return nil, nil, err
		}
	}
	for _, p := range v.pods.sorted() {
		if covered[p.uid] != nil {
			selected = append(selected, p)
		}
	}
	return v, selected, nil
}

// follow keeps the view current until ctx ends or a list fails. However a
// watch ends, it lists again, so credentials that may not watch still work.
func (v *view) follow(ctx context.Context, s *session) error {
	for attempt := 1; ; attempt++ {
		v.watch(ctx, s.client)
		if !pause(ctx, min(backoff(attempt), time.Second)) {
			return nil
		}
		pods, version, err := s.list(ctx, v.query)
		if err != nil {
			return err
		}
		v.version = version
		v.update(func() { v.pods = pods })
	}
}

func (v *view) watch(ctx context.Context, client *kube.Client) {
	ctx, cancel := context.WithTimeout(ctx, relistEvery)
	defer cancel()
	watcher, err := client.WatchPods(ctx, v.query, v.version)
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		p, ok := event.Object.(*corev1.Pod)
		if !ok {
			return
		}
		v.update(func() {
			if event.Type == watch.Deleted {
				delete(v.pods, p.UID)
			} else {
				v.pods.put(v.query, p)
			}
		})
	}
}

func (v *view) update(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	close(v.changed)
	v.changed = make(chan struct{})
}

// get gives a pod, or nil if it is gone.
func (v *view) get(uid types.UID) *pod {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pods[uid]
}

// await reports whether the condition came to hold before ctx ended.
func (v *view) await(ctx context.Context, holds func(podSet) bool) bool {
	for {
		v.mu.Lock()
		held, changed := holds(v.pods), v.changed
		v.mu.Unlock()
		if held {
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
func (v *view) awaitFor(ctx context.Context, limit time.Duration, holds func(podSet) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return v.await(ctx, holds)
}
