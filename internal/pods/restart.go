package pods

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/rollout"
)

// RestartOptions are the options of Restart.
type RestartOptions struct {
	Options
	// IfPending restarts only the round's pods, and only while the marker is set.
	// It leaves a refused eviction to the next pass, and clears the marker at the end.
	IfPending bool
	// Cordon keeps new pods off the node meanwhile.
	Cordon bool
	// Stale restarts the pods that hold a stale mount, whatever its path.
	Stale bool
	// Only, if it is not nil, limits the restart to these pods. It is for the daemon,
	// so it leaves a refused eviction to the next call.
	Only []types.UID
	// Wait waits until the replacements are Ready, and gives ErrTryAgain at the timeout.
	Wait bool
}

// Restart restarts this node's pods that mount one of its host paths.
func Restart(ctx context.Context, local Node, o RestartOptions) (*Result, error) {
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		c.restartRule.anyStaleMount, c.only, c.wantsCordon, c.wait, c.endsRound = o.Stale, o.Only, o.Cordon, o.Wait, o.IfPending
		if o.IfPending {
			c.scope = roundsPods
		} else if o.Only != nil {
			c.scope = duePods
		}
		record, err := c.findRound()
		if err != nil {
			return err
		}
		if o.IfPending && c.world.change == nil {
			c.result.Marker, c.result.Note = MarkerAbsent, "no restart is pending"
			if !o.Wait {
				return nil
			}
			return c.followUp(ctx, record) // Another pass has finished the round.
		}
		if err := c.readObstacles(ctx); err != nil {
			return err
		}
		if off := c.world.obstacles.Off; o.IfPending && off != "" {
			c.result.Note = "the restart is switched off: " + off
			return nil
		}
		return c.restart(ctx, record, true)
	})
}

// FollowUp looks after what earlier restarts have left, and removes no pod. It records
// which replacements are Ready, gives back the slot, and lifts the cordon. With o.Wait it
// waits for the replacements, and gives ErrTryAgain at the timeout. It opens no connection
// if there is nothing to look after.
func FollowUp(ctx context.Context, local Node, o RestartOptions) (*Result, Status, error) {
	var status Status
	result, err := run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		defer func() { status = c.world.last }()
		c.wait = o.Wait
		stored, err := c.openStore()
		if err != nil {
			return err
		}
		return c.followUp(ctx, stored.Record)
	})
	return result, status, err
}

func (c *command) followUp(ctx context.Context, record Record) error {
	if !record.needsFollowUp() {
		return nil
	}
	c.scope, c.endsRound = noPods, false
	return c.restart(ctx, record, true)
}

// KillHostOptions are the options of KillHost.
type KillHostOptions struct {
	Options
	// AllNamespaces beats Namespace. With neither, the kubeconfig's namespace counts.
	AllNamespaces bool
	// WithSnapDataMounts picks only pods that mount one of the settings' host paths.
	WithSnapDataMounts bool
	// WithOwner picks only pods that have an owner.
	WithOwner bool
}

// KillHost deletes this node's pods as MicroK8s's kill-host-pods.py does. With
// WithSnapDataMounts and the marker set, it deletes only the round's pods, and
// leaves the marker to its caller.
func KillHost(ctx context.Context, local Node, o KillHostOptions) (*Result, error) {
	o.DisableEviction = true
	if o.AllNamespaces {
		o.Namespace = ""
	}
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) (err error) {
		// Some releases' hooks pass no node, and others the hostname as it is spelt.
		if _, c.Fields, err = splitFields(c.Fields); err != nil {
			return err
		}
		c.restartRule = restartRule{ownership: needNothing, anyPath: !o.WithSnapDataMounts}
		if o.WithOwner {
			c.restartRule.ownership = needOwner
		}
		if err := c.connect(ctx); err != nil {
			return err
		}
		if !o.AllNamespaces {
			c.Namespace = cmp.Or(c.Namespace, c.client.Credentials.Namespace)
		}
		if o.WithSnapDataMounts && local.Snap == nil {
			c.result.warn("this is not running in a snap, so it looks for pods that mount %q", local.HostPaths)
		}
		record, err := c.findRound()
		if err != nil {
			return err
		}
		// No rollout limits it outside a round.
		inRound := o.WithSnapDataMounts && c.world.change != nil
		if inRound {
			c.scope, c.world.obstacles = roundsPods, c.store.Obstacles(ctx)
		}
		return c.restart(ctx, record, inRound)
	})
}

func (c *command) openStore() (Local, error) {
	c.store, c.saved = c.local.Store, c.local.Store.Status()
	c.world.last = c.saved
	return c.store.Read()
}

// findRound returns the record, and finds out whether the command joins a round.
func (c *command) findRound() (Record, error) {
	local, err := c.openStore()
	if local.Pending {
		c.result.Marker, c.world.change = MarkerKept, &local.Change
	}
	switch {
	case err != nil && !c.goesOnWithoutStore(err):
		return Record{}, err
	case local.Pending && local.Superseded:
		return Record{}, ErrSuperseded
	}
	return local.Record, nil
}

func (c *command) readObstacles(ctx context.Context) error {
	obstacles := c.local.Store.Obstacles(ctx)
	// kill-host-pods is what the other program calls.
	if obstacles.Elsewhere != nil && c.restartRule.ownership == needController {
		return hint.Mark(ErrTryAgain, fmt.Errorf("no pod is touched: %w", obstacles.Elsewhere))
	}
	c.world.obstacles = obstacles
	return nil
}

// restart is the work of every command that restarts pods.
func (c *command) restart(ctx context.Context, record Record, obeysLimit bool) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	if obeysLimit {
		c.member = &rollout.Member{Client: c.client, Node: c.saved.Node, User: c.local.User, Polling: c.saved.Polling}
		if err := c.pollForSlot(ctx, record); err != nil {
			return err
		}
	}
	if err := c.connectToNode(ctx); err != nil {
		return err
	}
	if err := c.keepOffOthersRecord(ctx, record); err != nil {
		return err
	}
	if obeysLimit {
		c.member.Node = c.world.node
		if c.nodeObject != nil {
			c.member.NodeUID = c.nodeObject.UID
		}
	}
	c.listed.Namespace = "" // Selectors narrow the work, never the record.
	c.newRound = c.world.change == nil || !record.Round.IsFor(*c.world.change)
	err := c.reconcile(ctx)
	if c.DryRun != RealRun && c.decision.outcomes != nil {
		c.describeDryRun()
	}
	return err
}

// keepOffOthersRecord deals with a restart by hand that names another node than the record or the
// kubelet does. That node's pods must not be taken for the round's, or for their replacements,
// and this node's passes would look for its replacements here, and forget them.
// A pass is always about this machine, so its node has been renamed, and it goes on.
func (c *command) keepOffOthersRecord(ctx context.Context, record Record) error {
	if c.hasNextPass() {
		return nil
	}
	var err error
	if busy := record.busyNode(c.world.change); busy != "" && busy != c.world.node {
		err = fmt.Errorf("a restart of node %q is not over, and this machine can keep track of only one node", busy)
	} else if own := c.otherOwnNode(ctx); own != "" {
		err = fmt.Errorf("this machine is node %q, and can keep track of no other", own)
	}
	if err == nil || c.goesOnWithoutStore(err) {
		return nil
	}
	return hint.With(err, `run this on node %q; if that is this machine's new name, add --if-pending`, c.world.node)
}

// otherOwnNode returns the name in the kubelet's certificate, if the command's node is known
// not to be this machine. A host that has been renamed may keep its old certificate.
func (c *command) otherOwnNode(ctx context.Context) string {
	kubelet, err := kube.FindCredentials(ctx, kube.Options{Machine: c.local.Cluster.Machine, Unattended: true})
	if err != nil || kubelet.Certificate == nil {
		return ""
	}
	own, isNode := strings.CutPrefix(strings.ToLower(kubelet.Certificate.Subject.CommonName), kube.NodeUserPrefix)
	renamed := slices.ContainsFunc(c.nodeName.Candidates, func(said kube.Candidate) bool {
		return said.Name == c.world.node && (said.Source == kube.NameOverride || said.Source == kube.NameHostname)
	})
	if !isNode || own == c.world.node || renamed {
		return ""
	}
	return own
}

// pollForSlot is the whole pass of a node that got no slot at the last one. Most
// nodes of a large cluster are in that state, so it sends at most two requests on
// average, and lists no pods. It returns nil if the pass has to go on as usual.
func (c *command) pollForSlot(ctx context.Context, record Record) error {
	last := c.saved
	sameWork := c.scope == duePods || c.scope == roundsPods && record.Round.IsFor(*c.world.change) && last.Round == record.Round.Key
	// Only the usual pass gives a slot back, lifts a cordon, or sees a replacement become Ready.
	if last.SlotWait == "" || !sameWork || c.DryRun != RealRun || record.Slot != nil || record.Cordon || len(last.Replacements(time.Now())) > 0 {
		return nil
	}
	why := error(rollout.WaitError(last.SlotWait))
	if last.SlotFault || !last.Polling.BackingOff(time.Now()) {
		c.world.rollout = c.member.Poll(ctx)
		if why = slotWait(c.world.rollout, c.world.obstacles); why == nil || c.world.rollout.Holds {
			return nil
		}
		c.world.last.Targets = slices.Clone(last.Targets)
		for i, t := range last.Targets {
			if t.Reason == last.SlotWait {
				c.world.last.Targets[i].Reason = why.Error()
			}
		}
		c.world.last.setWait(last.Node, why)
		c.saveStatus(ctx)
	}
	c.result.Node, c.result.Slot = last.Node, SlotWaiting
	if c.scope == roundsPods {
		c.result.Pods = append(c.result.Pods, c.world.last.Remaining()...)
	}
	return mustWait(why)
}

// describeDryRun adds what the real run would say of the slot, the record and the cordon.
func (c *command) describeDryRun() {
	r, now := c.result, c.world.cordon
	if why := c.decision.noSlot; c.DryRun == ClientDryRun && rollout.IsNormalWait(why) {
		r.Note = why.Error()
	} else if c.DryRun == ClientDryRun && why != nil {
		r.warn("no pod would be restarted yet: %v", why)
	} else if c.store == nil && c.world.rollout.Limited && r.Changed {
		r.warn("no pod would be restarted: %v", c.noRecordError())
	}
	if needsRecord := c.world.change != nil || c.world.rollout.Limited && r.Changed; needsRecord && c.store != nil {
		if warning := c.store.Forecast(); warning != "" {
			r.warn("%s", warning)
		}
	}
	wouldCordon := c.wantsCordon && r.Changed
	switch {
	case c.nodeObject == nil || !wouldCordon && now.owner != byRestart:
	case c.local.Store.CordonLock().InUse() || now.with(byRestart, c.local.User).withoutRestart(c.local.User).owner != nobody:
		r.Cordon = CordonKept
	default:
		r.Cordon, r.WouldCordon, r.Changed = CordonLifted, wouldCordon, true
	}
}

// warnOnce gives the warnings that need only the first step. They hold nothing that
// changes from pass to pass, so a log shows each once.
func (c *command) warnOnce(ctx context.Context) {
	if !c.restartRule.anyPath {
		c.warnOfPaths()
	}
	if c.scope == roundsPods && c.decision.record.Round != nil {
		for _, text := range clockWarnings(c.world, c.decision.record.Round.Since) {
			c.result.warn("%s", text)
		}
	}
	// Once a round is enough, however long a budget blocks.
	hasWork := slices.ContainsFunc(c.result.Pods, func(o Outcome) bool { return o.Action != Skip })
	if hasWork && c.nodeObject != nil && (c.newRound || c.DryRun != RealRun) {
		c.result.Warnings = append(c.result.Warnings, kube.SkewWarnings(ctx, c.client.Credentials, c.nodeObject.Status.NodeInfo.KubeletVersion)...)
	}
}

func (c *command) warnOfPaths() {
	for _, p := range c.world.selected {
		if !p.finished() && p.oldRevisionPath() != "" {
			c.result.warn(`pod %s mounts %s, which is pinned to an old revision: a restart would not help, so mount it through "current"`, p, p.oldRevisionPath())
		}
	}
	// If no pod mounts one of the paths, they may be the wrong ones.
	hasTargets := c.world.change != nil && c.decision.record.Round != nil && len(c.decision.record.Round.Targets) > 0
	switch {
	case c.restartRule.anyStaleMount, hasTargets, slices.ContainsFunc(c.world.selected, func(p *pod) bool { return p.watchedPath() != "" }):
	case len(c.local.HostPaths) == 0:
		c.result.warn("no pod matches, because the list of host paths is empty")
	case c.Namespace+c.Labels+c.Fields != "":
		c.result.warn("no selected pod on this node mounts %s", strings.Join(c.local.HostPaths, " or "))
	default:
		c.result.warn("no pod on this node mounts %s", strings.Join(c.local.HostPaths, " or "))
	}
}

// clockWarnings names the signs that start times cannot be trusted in a round.
func clockWarnings(w world, since time.Time) (warnings []string) {
	if w.serverNow.Sub(w.now).Abs() > clockTolerance {
		warnings = append(warnings, "this node's clock differs from the API server's by more than a minute, so pods' start times may be misjudged: set the clock")
	}
	if inFuture(since, w.now) {
		warnings = append(warnings, fmt.Sprintf(
			"the revision became current at %s, which is in the future, so the clock was wrong or was set back: "+
				"pods that started between the refresh and the first pass may be restarted without need", since.Format(time.RFC3339)))
	}
	for _, p := range w.selected {
		if p.watchedPath() != "" && inFuture(p.startedAt, w.now) {
			warnings = append(warnings, fmt.Sprintf(
				"pod %s started at %s, which is in the future, so the clock was wrong or was set back: "+
					"if the pod is left alone but needs a restart, restart it by hand", p, p.startedAt.UTC().Format(time.RFC3339)))
		}
	}
	return warnings
}
