package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	stdsync "sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/hook-sync/hook-sync/test/lab"
)

// rolloutWatch sees every change of the pods and the slots, so no moment escapes it.
type rolloutWatch struct {
	mu stdsync.Mutex
	// broken is why a watch ended. The figures are then void.
	broken error
	begun  bool

	ready    map[types.UID]bool
	mostDown int

	served map[string]bool
	// freeSince is when a slot became free for a node that waits, or zero.
	freeSince                 time.Time
	longestFree               time.Duration
	mostHeld, writes, largest int

	longestPass                  time.Duration
	requests, counted, lostRaces int
}

func watchRollout(ctx context.Context, l *lab.Lab) *rolloutWatch {
	w := &rolloutWatch{ready: map[types.UID]bool{}, served: map[string]bool{}}
	ended := func(err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.broken = err
	}
	const slots = "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name=hook-sync-rollout-slots"
	go func() { ended(follow(ctx, l, "/api/v1/pods?labelSelector=app=cni", w.notePod)) }()
	go func() { ended(follow(ctx, l, slots, w.noteSlots)) }()
	return w
}

// follow watches a list that is empty at first. The server closes a watch that falls
// behind on a busy machine, so it carries on after the last change that it has seen.
func follow[T any, P interface {
	*T
	GetResourceVersion() string
}](ctx context.Context, l *lab.Lab, list string, handle func(watch.EventType, *T)) error {
	for version := "0"; ; {
		err := lab.Watch(ctx, l.Client, list, version, func(event watch.EventType, object *T) {
			version = P(object).GetResourceVersion()
			handle(event, object)
		})
		if !errors.Is(err, io.EOF) {
			return fmt.Errorf("cannot watch %s: %w", list, err)
		}
	}
}

func (w *rolloutWatch) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.begun = true
}

func (w *rolloutWatch) notePod(event watch.EventType, p *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.ready, p.UID)
	if event != watch.Deleted && p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}) {
		w.ready[p.UID] = true
	}
	if w.begun {
		w.mostDown = max(w.mostDown, fleetSize-len(w.ready))
	}
}

func (w *rolloutWatch) noteSlots(event watch.EventType, list *corev1.ConfigMap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if event != watch.Modified {
		return
	}
	size := 0
	for node, entry := range list.Data {
		size += len(node) + len(entry)
		if !w.served[node] && !w.freeSince.IsZero() {
			w.longestFree, w.freeSince = max(w.longestFree, time.Since(w.freeSince)), time.Time{}
		}
		w.served[node] = true
	}
	if len(list.Data) < fleetLimit && w.freeSince.IsZero() {
		w.freeSince = time.Now()
	}
	w.writes, w.mostHeld, w.largest = w.writes+1, max(w.mostHeld, len(list.Data)), max(w.largest, size)
}

// noteWaitingPass records a pass that began and ended without a slot. If it lost a race for
// one, it has also listed its pods, and is not a pass of a node that only waits.
func (w *rolloutWatch) noteWaitingPass(n fleetNode, lastEnd time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !lastEnd.IsZero() {
		w.longestPass = max(w.longestPass, time.Since(lastEnd))
	}
	if n.proxy == nil {
		return
	}
	requests := n.proxy.Requests()
	if slices.ContainsFunc(requests, func(r lab.Request) bool { return r.URL.Path == "/api/v1/pods" }) {
		w.lostRaces++
		return
	}
	w.requests, w.counted = w.requests+len(requests), w.counted+1
}

func (w *rolloutWatch) awaitAllReady(ctx context.Context) {
	check(lab.Eventually(ctx, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		check(w.broken)
		if len(w.ready) < fleetSize {
			return errors.New("not all pods are Ready")
		}
		return nil
	}))
}
