package pods

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// DrainOptions are the options of Drain.
type DrainOptions struct {
	Options
	// Force lets pods go that no controller would bring back.
	Force bool
	// DeleteEmptyDirData lets pods go whose emptyDir data goes with them.
	DeleteEmptyDirData bool
}

// Drain cordons this node and evicts its pods. It changes nothing if a pod
// needs an option that was not given, and touches no pod if the cordon fails.
// The cordon stays, also when pods remain.
func Drain(ctx context.Context, local Node, o DrainOptions) (*Result, error) {
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) error {
		if err := c.connectToNode(ctx); err != nil {
			return err
		}
		rule := drainRule{self: c.self, force: o.Force, deleteEmptyDirData: o.DeleteEmptyDirData}
		e, err := c.planDrain(ctx, rule)
		if err != nil {
			return err
		}
		if c.result.Cordon, err = c.cordon(ctx, c.DryRun, byDrain); err != nil {
			return err
		}
		if c.DryRun == RealRun {
			// A pod may have been scheduled here just before the cordon.
			if e, err = c.planDrain(ctx, rule); err != nil {
				return err
			}
		}
		before := e.cache.snapshot()
		// Replacements start on other nodes, which a node cannot see. So only budgets can pace a drain.
		if err := e.run(ctx, queuePerPod(e.tasks)); err != nil || c.DryRun != RealRun {
			return err
		}
		c.reportReturned(ctx, e, before)
		return nil
	})
}

// reportReturned names the replacements that came to this node although it is
// cordoned. Evicting them would only bring the next ones.
func (c *command) reportReturned(ctx context.Context, e *evictor, before podSet) {
	returned := func(present podSet, t *task) []*pod {
		return slices.DeleteFunc(present.siblingsOf(t.pod), func(p *pod) bool { return before[p.uid] != nil || p.terminating })
	}
	// Only a pod that tolerates the cordon is worth waiting for.
	expected := slices.DeleteFunc(slices.Clone(e.tasks), func(t *task) bool {
		return !t.pod.toleratesCordon || t.pod.controller.kind == "" || t.outcome.State != Done
	})
	stop := inBackground(ctx, func(ctx context.Context) { _ = e.cache.follow(ctx, c) }) // The drain is done, whatever this finds.
	e.cache.awaitFor(ctx, schedulingTime, func(present podSet) bool {
		return !slices.ContainsFunc(expected, func(t *task) bool { return len(returned(present, t)) == 0 })
	})
	stop()
	found := podSet{}
	for _, t := range e.tasks {
		for _, p := range returned(e.cache.pods, t) {
			found[p.uid] = p
		}
	}
	for _, p := range found.sorted() {
		why := "its controller names this node"
		if p.toleratesCordon {
			why = "it tolerates the cordon"
		}
		c.result.Pods = append(c.result.Pods, p.skipped("a replacement that came back: "+why))
		c.result.warn("replacement %s is on this node again, because %s: to keep it away, change %s %s", p, why, p.controller.kind, p.controller.name)
	}
}

// planDrain lists the pods, and refuses if one of them needs a flag.
func (c *command) planDrain(ctx context.Context, rule drainRule) (*evictor, error) {
	cache, selected, err := c.load(ctx, c.Namespace)
	if err != nil {
		return nil, err
	}
	var names, flags []string
	for _, p := range selected {
		if chosen := rule.choose(p); chosen.missingFlags != "" {
			c.result.Pods = append(c.result.Pods, p.skipped(chosen.reason))
			names, flags = append(names, p.String()), append(flags, strings.Fields(chosen.missingFlags)...)
		}
	}
	if len(names) == 0 {
		return &evictor{command: c, plan: newPlan(selected, rule.choose, c.action()), cache: cache, retryRefused: true}, nil
	}
	slices.Sort(flags)
	err = fmt.Errorf("cannot drain node %q: it would lose %s or their data: %s",
		c.result.Node, report.Count(len(names), "pod"), strings.Join(names, ", "))
	return nil, hint.With(err, "if that is fine, add %s", strings.Join(slices.Compact(flags), " "))
}
