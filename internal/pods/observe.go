package pods

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/mounts"
)

const (
	// relistEvery bounds the time that a watch can be silently dead.
	relistEvery = 20 * time.Second
	// A step follows once the watch has been quiet for eventGap, and at the latest after
	// eventBurst.
	eventGap   = 5 * time.Millisecond
	eventBurst = 100 * time.Millisecond
	// relistPause comes between a watch that has ended and the next list.
	relistPause = 300 * time.Millisecond
)

// observer is what a command needs to keep its world up to date.
type observer struct {
	paths *pathMatcher
	// listed is the query of world.pods. It has no label or field selector, under which a
	// pod that merely changed would seem gone.
	listed kube.PodQuery
	// version is the one to watch from. It is empty if the pods have to be listed again.
	version   string
	watch     watch.Interface
	endWatch  context.CancelFunc
	processes mounts.Processes
	// readAt is when all that no watch reports was last read.
	readAt time.Time
	// needsWrite is set if the record has to be written even if it has not changed.
	needsWrite bool
}

// connect chooses the credentials, unless that is done. It sends nothing.
func (c *command) connect(ctx context.Context) error {
	if c.client != nil {
		return nil
	}
	credentials, err := kube.FindCredentials(ctx, c.local.Cluster)
	if err != nil {
		return err
	}
	c.world.self = findSelf(c.local.Cluster.Machine, credentials)
	c.client, err = kube.Connect(credentials)
	return err
}

// connectToNode limits the command to this node, which must exist.
func (c *command) connectToNode(ctx context.Context) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	err := kube.Retry(func() error {
		name, err := c.client.NodeName(ctx, c.local.Cluster)
		if err != nil {
			return err
		}
		c.nodeName, c.result.Node, c.world.node = name, name.Name, name.Name
		node, err := c.client.FindNode(ctx, name)
		c.setNode(node)
		return err
	})
	if err != nil {
		return c.explain(ctx, err)
	}
	ofNode, rest, err := splitFields(c.Fields)
	if err == nil && !ofNode.Matches(fields.Set{nodeField: c.result.Node}) {
		err = hint.With(fmt.Errorf("the field selector %q rules out this node, %q", c.Fields, c.result.Node), "name the node with --node")
	}
	c.query = kube.PodQuery{Node: c.result.Node, Namespace: c.Namespace, Labels: c.Labels, Fields: rest}
	c.listed, c.readAt = kube.PodQuery{Node: c.result.Node, Namespace: c.Namespace}, time.Now()
	return err
}

func (c *command) setNode(node *corev1.Node) {
	if c.nodeObject = node; node == nil {
		return
	}
	c.world.cordon = cordonOf(node)
	// The cordon's taint comes and goes a moment after the cordon.
	c.world.taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectNoSchedule || t.Key == cordonTaint.Key
	})
	if owner := c.world.cordon.owner; owner != nobody && owner != byRestart {
		c.world.taints = append(c.world.taints, cordonTaint)
	}
}

// readLocal returns the record, and notes what has become of the marker.
func (c *command) readLocal() (Record, error) {
	if c.store == nil {
		return c.decision.record, nil
	}
	local, err := c.store.Read()
	if err != nil {
		if c.goesOnWithoutStore(err) {
			err = nil
		}
		return c.decision.record, err
	}
	for _, text := range local.Warnings {
		c.result.warn("%s", text)
	}
	c.needsWrite = local.NeedsWrite
	if change := c.world.change; change != nil {
		sameRound := local.Change.Key == change.Key || local.Record.Round.IsFor(*change) && local.Record.Round.IsFor(local.Change)
		superseded := local.Superseded || local.Pending && !sameRound
		c.world.pending = local.Pending && !superseded
		if superseded && !c.ending {
			return Record{}, ErrSuperseded
		}
	}
	return local.Record, nil
}

// observe brings the world up to date. It reports whether it has listed the pods.
func (c *command) observe(ctx context.Context, record Record) (listed bool, err error) {
	w, first := &c.world, c.world.selected == nil
	due := time.Since(c.readAt) >= tick && !c.ending && c.isRestart() && c.scope != noPods
	if due {
		c.readAt = time.Now()
		if err := c.readObstacles(ctx); err != nil {
			return false, err
		}
		if err := c.readNode(ctx); err != nil {
			return false, err
		}
		c.forgetFindings()
	}
	if listed = c.version == "" && !c.ending; listed {
		if err := c.listPods(ctx); err != nil {
			return false, err
		}
	}
	// Under a limit, each step must know whether the slot is still ours.
	if c.member != nil && (record.Slot != nil || c.scope != noPods && !c.ending && (first || due || w.rollout.Limited)) {
		state := c.member.Read(ctx, record.Slot != nil)
		if ctx.Err() != nil {
			return false, c.explain(ctx, ctx.Err())
		}
		// Only the record knows which pods a slot is held for, so a command without it neither uses nor frees one.
		state.Holds = state.Holds && c.store != nil
		if state.Limited && !state.Holds {
			state.Err = cmp.Or(state.Err, c.takeErr)
		}
		w.rollout = state
	} else if record.Slot == nil {
		w.rollout.Holds = false
	}
	c.inspect()
	if first {
		err = c.selectPods(ctx)
	}
	return listed, err
}

// forgetFindings has the mounts looked at again. A pod that has to wait may need no restart by its turn.
func (c *command) forgetFindings() {
	for uid, p := range c.world.pods {
		if p.findings != nil {
			again := *p
			again.findings = nil
			c.world.pods[uid] = &again
		}
	}
}

// readNode reads the taints and the cordon again, if these credentials may.
func (c *command) readNode(ctx context.Context) error {
	if c.nodeObject == nil {
		return nil
	}
	err := kube.Retry(func() error {
		node, err := c.client.Node(ctx, c.world.node)
		if err == nil {
			c.setNode(node)
		}
		return err
	})
	if err != nil {
		return c.explain(ctx, fmt.Errorf("cannot get node %q from the API server: %w", c.world.node, kube.Cause(err)))
	}
	return nil
}

// list gives the pods, and the version to watch from.
func (c *command) list(ctx context.Context, q kube.PodQuery) (set podSet, version string, err error) {
	err = kube.Retry(func() (err error) {
		set = podSet{}
		version, err = c.client.ListPods(ctx, q, func(p *corev1.Pod) { c.put(set, p) })
		return err
	})
	if err != nil {
		return nil, "", c.explain(ctx, fmt.Errorf("cannot list pods: %w", kube.Cause(err)))
	}
	return set, version, nil
}

// put is the only way to add a pod, and it checks the pod's node again: without
// NodeRestriction, the server would let us delete another node's pod.
func (c *command) put(set podSet, p *corev1.Pod) {
	if c.query.AllNodes || p.Spec.NodeName == c.query.Node {
		set[p.UID] = newPod(p, c.paths)
	}
}

func (c *command) listPods(ctx context.Context) error {
	c.stopWatch()
	pods, version, err := c.list(ctx, c.listed)
	// The record is about every namespace, so it is of no use to someone who may see only one.
	if apierrors.IsForbidden(err) && c.listed.Namespace != c.Namespace && c.goesOnWithoutStore(err) {
		c.listed.Namespace = c.Namespace
		pods, version, err = c.list(ctx, c.listed)
	}
	if err == nil {
		c.world.pods, c.version = pods, version
	}
	return err
}

// listAndSelect is for a command that must know its pods before its first step.
func (c *command) listAndSelect(ctx context.Context) error {
	if err := c.listPods(ctx); err != nil {
		return err
	}
	return c.selectPods(ctx)
}

// selectPods fixes the pods that the command is about.
func (c *command) selectPods(ctx context.Context) (err error) {
	covered := c.world.pods
	if c.query != c.listed && c.scope != noPods {
		// Only the server knows every field that a selector may name.
		if covered, _, err = c.list(ctx, c.query); err != nil {
			return err
		}
	}
	c.world.selected = append([]*pod{}, slices.DeleteFunc(c.world.pods.sorted(), func(p *pod) bool {
		return c.scope == noPods || covered[p.uid] == nil || c.only != nil && !slices.Contains(c.only, p.uid)
	})...)
	return nil
}

// inspect completes the pods with what the server's list does not say, and reads the clocks.
func (c *command) inspect() {
	w := &c.world
	w.now, w.serverNow = time.Now().UTC(), c.client.ServerTime()
	var inspector *mounts.Inspector
	for uid, p := range w.pods {
		switch {
		case !p.terminating && w.answers[uid].removed(): // The watch has not told us yet.
			going := *p
			going.terminating, going.deletedAt, going.graceEnds = true, w.serverNow, w.serverNow
			w.pods[uid] = &going
		case p.terminating || p.findings != nil || len(p.hostPaths) == 0 || !c.isRestart() || c.scope == noPods:
		default:
			if inspector == nil {
				_ = c.processes.Scan() // Without /proc, every mount is unknown.
				inspector = &mounts.Inspector{Processes: &c.processes}
			}
			p.findings = c.local.afterSync(inspector.Inspect(p.containers))
		}
	}
}

// afterSync changes the findings to what they would be after the sync that a dry run has planned.
func (n Node) afterSync(findings []mounts.Finding) []mounts.Finding {
	if len(n.AfterSync) == 0 {
		return findings
	}
	for i, f := range findings {
		if status, changes := n.AfterSync[files.Resolve(f.HostPath)]; changes && f.Status != mounts.Unknown {
			findings[i].Status, findings[i].MustWait, findings[i].Reason = status, status == mounts.Unknown, "the sync would replace or remove the file"
		}
	}
	return findings
}

// awaitChange returns when a pod has changed, or after a tick. However a watch ends, the
// next step lists the pods again, so credentials that may not watch still work.
//
// client-go's reflector cannot serve here, because some steps need a list of their own,
// and the watch must then go on from that list.
func (c *command) awaitChange(ctx context.Context) {
	var events <-chan watch.Event
	if c.startWatch(ctx) {
		events = c.watch.ResultChan()
	}
	timeUp := time.NewTimer(tick)
	defer timeUp.Stop()
	var quiet <-chan time.Time
	for {
		if events == nil {
			c.stopWatch()
			timeUp.Reset(relistPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-timeUp.C:
			return
		case <-quiet:
			return
		case event := <-events:
			p, isPod := event.Object.(*corev1.Pod)
			switch {
			case !isPod:
				events = nil
			case event.Type == watch.Deleted:
				delete(c.world.pods, p.UID)
			default:
				c.put(c.world.pods, p)
			}
			if isPod && quiet == nil {
				timeUp.Reset(eventBurst)
			}
			if isPod {
				quiet = time.After(eventGap)
			}
		}
	}
}

func (c *command) startWatch(ctx context.Context) bool {
	if c.watch != nil || c.version == "" {
		return c.watch != nil
	}
	ctx, c.endWatch = context.WithTimeout(ctx, relistEvery)
	watcher, err := c.client.WatchPods(ctx, c.listed, c.version)
	if err == nil {
		c.watch = watcher
	}
	return err == nil
}

// stopWatch also makes the next step list the pods.
func (c *command) stopWatch() {
	if c.watch != nil {
		c.watch.Stop()
	}
	if c.endWatch != nil {
		c.endWatch()
	}
	c.watch, c.endWatch, c.version = nil, nil, ""
}
