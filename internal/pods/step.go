// Package pods restarts, drains and prunes the pods of one node. docs/explanation/restarts.md
// gives the rules.
//
// It is a level-triggered reconciler. A step observes the node (observe.go), lets a pure
// function decide (plan.go), saves the record, and acts (act.go). A command repeats that
// until there is nothing left to do or to wait for. A dry run prints the first decision.
//
// A step never asks what the last one did. It asks what is true now, so a kill, a lost reply
// and a second process need no code of their own. model_test.go runs the plan against a
// simulated cluster with all of those faults.
package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/stored"
)

const (
	// tick is the longest pause between two steps, and how often all that no watch reports is read again.
	tick = time.Second
	// cleanupTime is for lifting the cordon and the like, even after the timeout or a signal.
	cleanupTime = 10 * time.Second
)

// stepTimeout frees the lock before a refresh that waits for it would give up.
var stepTimeout = kube.FixedTimeout(stored.LockTimeout - 15*time.Second)

// command is one run of a pod command.
type command struct {
	request
	local  Node
	result *Result

	client   *kube.Client
	nodeName kube.NodeName
	// query holds the node and the operator's selectors.
	query kube.PodQuery
	// only, if it is not nil, narrows the selected pods further.
	only []types.UID
	// nodeObject is nil if we may not read it.
	nodeObject *corev1.Node
	// member is nil if no limit applies to the command.
	member *rollout.Member
	// takeErr is why this command's request for a slot failed.
	takeErr error
	// store is nil if the record is kept only in memory. storeErr then says why, if it should not be.
	store    Store
	storeErr error
	// newRound is set unless an earlier pass has begun this command's round.
	newRound bool
	// leaveCordon gives up this command's share of the cordon.
	leaveCordon func()

	observer
	world world
	// decision is that of the last step. Its outcomes are nil before the first.
	decision decision
	// saved is the status as it is stored, and reportedAt when the progress was last shown.
	saved      Status
	reportedAt time.Time
}

// run checks the options, and gives work the timeout and a command that is not yet connected.
func run(ctx context.Context, local Node, o Options, work func(context.Context, *command) error) (*Result, error) {
	c := &command{
		request: request{Options: o}, local: local, leaveCordon: func() {}, reportedAt: time.Now(),
		result: &Result{Header: report.NewHeader(o.DryRun != RealRun), Pods: []Outcome{}},
		world:  world{answers: map[types.UID]answer{}},
	}
	c.paths = newPathMatcher(local)
	if err := o.check(); err != nil {
		return c.result, err
	}
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	err := work(ctx, c)
	c.stopWatch()
	c.leaveCordon()
	if c.client != nil {
		c.client.Close()
	}
	if errors.Is(err, stored.ErrBusy) {
		err = hint.Mark(ErrTryAgain, err)
	}
	return c.result, err
}

// reconcile repeats step until the command is done. However that ends, it lets go of
// what it can. Its error says why the work is not complete.
func (c *command) reconcile(ctx context.Context) error {
	err := c.repeat(ctx)
	if c.decision.outcomes == nil {
		return err
	}
	if ctx.Err() != nil && err != nil {
		err = errInterrupted
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	if err != nil {
		c.ending = true
		endErr := c.repeat(cleanup)
		if errors.Is(err, errInterrupted) {
			err = endErr // What is left says more than the timeout.
		}
	}
	c.saveStatus(cleanup)
	return cmp.Or(err, c.unfinished())
}

var errInterrupted = errors.New("interrupted")

func (c *command) repeat(ctx context.Context) error {
	for {
		first := c.decision.outcomes == nil
		if err := c.step(ctx); err != nil {
			return err
		}
		if first && c.isRestart() && c.scope != noPods {
			c.warnOnce(ctx)
		}
		switch {
		case c.mustStepAtOnce():
		case len(c.decision.actions) == 0 && !c.decision.worthWaiting:
			return nil
		default:
			c.reportProgress(ctx)
			c.awaitChange(ctx)
		}
		if err := ctx.Err(); err != nil {
			return c.explain(ctx, err)
		}
	}
}

// mustStepAtOnce reports whether the last step's actions have had a result that no watch will report.
func (c *command) mustStepAtOnce() bool {
	for _, a := range c.decision.actions {
		if a.verb != removePod || c.doneWhenAccepted || !c.world.answers[a.pod.uid].removed() {
			return true
		}
	}
	return false
}

// step takes the lock, observes, plans, saves the record, and acts.
func (c *command) step(ctx context.Context) error {
	if c.store != nil && c.DryRun == RealRun {
		release, err := c.store.Lock(ctx, c.Waiting)
		if err == nil {
			defer release()
		} else if !c.goesOnWithoutStore(err) {
			return err
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stepTimeout)
		defer cancel()
	}
	record, err := c.readLocal()
	if err != nil {
		return err
	}
	listed, err := c.observe(ctx, record)
	if err != nil {
		return err
	}
	d := plan(c.world, record, c.request)
	if d.needsNewList && !listed {
		c.show(d)
		if err := c.listPods(ctx); err != nil {
			return err
		}
		c.inspect()
		d = plan(c.world, record, c.request)
	}
	c.show(d)
	c.decision, c.world.last = d, d.status
	if c.store != nil && c.DryRun == RealRun && (c.needsWrite || !sameRecord(record, d.record)) {
		if err := c.store.Write(d.record); err != nil && !c.goesOnWithoutStore(err) {
			return err
		}
	}
	return c.act(ctx, d.actions)
}

// sameRecord takes an empty list for none.
func sameRecord(a, b Record) bool {
	for _, r := range []*Record{&a, &b} {
		r.Workloads, r.Refused = append([]Workload{}, r.Workloads...), append([]types.UID{}, r.Refused...)
	}
	return reflect.DeepEqual(a, b)
}

// goesOnWithoutStore lets a restart by hand work without a writable state folder,
// unless it has to join a round, or has a slot to give back.
func (c *command) goesOnWithoutStore(err error) bool {
	if c.hasNextPass() || c.world.change != nil || c.world.rollout.Limited || errors.Is(err, stored.ErrBusy) || errors.Is(err, stored.ErrNewer) {
		return false
	}
	c.store, c.storeErr = nil, err
	return true
}

// show puts a decision into the command's report.
func (c *command) show(d decision) {
	r := c.result
	r.Pods, r.Replacements = d.outcomes, d.status.Replacements(c.world.now)
	r.Changed = r.Changed || d.changed
	for _, text := range d.warnings {
		r.warn("%s", text)
	}
	switch {
	case c.world.rollout.Holds && c.DryRun == RealRun:
		r.Slot = SlotHeld
	case c.world.releasedSlot:
		r.Slot = SlotReleased
	case d.noSlot != nil:
		r.Slot = SlotWaiting
	default:
		r.Slot = ""
	}
}

// unfinished says why the command's work is not complete, and is nil if it is.
func (c *command) unfinished() error {
	switch d, left := c.decision, c.result.remainingError(); {
	case c.DryRun == ClientDryRun:
		return nil
	case d.noSlot != nil:
		return mustWait(d.noSlot)
	case left != nil: // The pods that are left say more than their replacements.
		return left
	case c.result.Slot == SlotHeld && !d.status.Steady.Since.IsZero() && d.status.Crashed == "":
		return hint.Mark(ErrTryAgain, fmt.Errorf("this node keeps its rollout slot: %s", d.awaits))
	case c.result.Slot == SlotHeld:
		return hint.Mark(ErrTryAgain, hint.With(fmt.Errorf("this node keeps its rollout slot: %s", d.awaits),
			`fix that pod, or let the rollout go on without it with "hook-sync rollout release %s"`, c.result.Node))
	case d.awaits != "":
		return hint.Mark(ErrTryAgain, errors.New(d.awaits))
	}
	return nil
}

// reportProgress tells the caller, and whoever reads the status, how a long wait stands.
func (c *command) reportProgress(ctx context.Context) {
	if time.Since(c.reportedAt) < tick {
		return
	}
	c.reportedAt = time.Now()
	c.saveStatus(ctx)
	if c.Progress == nil {
		return
	}
	left, first := remaining(c.result.Pods)
	if left == 0 {
		c.Progress(Progress{WaitingFor: "waiting: " + c.decision.awaits})
		return
	}
	progress := Progress{Next: first}
	for _, o := range c.result.Pods {
		if o.Action != Skip {
			progress.Total++
		}
	}
	progress.Done = progress.Total - left
	c.Progress(progress)
}

func (c *command) saveStatus(ctx context.Context) {
	if c.store == nil || c.DryRun != RealRun {
		return
	}
	status := c.world.last
	if status.SlotWait == "" {
		status.Polling = rollout.Polling{}
	} else if c.member != nil && c.scope != noPods {
		c.member.Polling = c.member.Polling.After(c.world.rollout, time.Now().UTC())
		status.Polling = c.member.Polling
	}
	if reflect.DeepEqual(status, c.saved) {
		return
	}
	if err := c.store.SaveStatus(ctx, status); err != nil && ctx.Err() == nil {
		c.result.warn("%v", err)
	}
	c.saved = status
}

// explain marks a temporary error with ErrTryAgain, and names the server.
func (c *command) explain(ctx context.Context, err error) error {
	if ctx.Err() == nil && !kube.Temporary(err) {
		return err
	}
	return hint.Mark(ErrTryAgain, hint.With(err, "try again when the API server at %s answers", c.client.Credentials.Config.Host))
}
