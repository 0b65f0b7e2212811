package pods

import (
	"context"
	"fmt"
	"maps"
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
		c.rule = drainRule{self: c.world.self, force: o.Force, deleteEmptyDirData: o.DeleteEmptyDirData}.choose
		if err := c.checkDrain(ctx); err != nil {
			return err
		}
		var err error
		if c.result.Cordon, err = c.cordon(ctx, c.DryRun, byDrain); err != nil {
			return err
		}
		// A pod may have been scheduled here just before the cordon.
		if c.DryRun == RealRun {
			if err := c.checkDrain(ctx); err != nil {
				return err
			}
		}
		before := maps.Clone(c.world.pods)
		// Replacements start on other nodes, which a node cannot see. So only budgets can pace a drain.
		err = c.reconcile(ctx)
		if c.DryRun == RealRun {
			c.reportReturned(ctx, before)
		}
		return err
	})
}

// drainRule chooses the pods to drain.
type drainRule struct {
	self                      self
	force, deleteEmptyDirData bool
}

func (r drainRule) choose(p *pod) choice {
	switch {
	case r.self.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.controller.kind == "DaemonSet":
		return skip("belongs to a DaemonSet")
	case p.terminating:
		return remove(reasonTerminating)
	case p.finished():
		return remove(fmt.Sprintf("finished (%s)", p.phase))
	}
	var objections, flags []string
	if p.controller.kind == "" && !r.force {
		objections, flags = append(objections, "no controller would bring it back"), append(flags, "--force")
	}
	if p.usesEmptyDir && !r.deleteEmptyDirData {
		objections, flags = append(objections, "its emptyDir data would be lost"), append(flags, "--delete-emptydir-data")
	}
	if len(flags) > 0 {
		return choice{reason: strings.Join(objections, ", and "), missingFlags: strings.Join(flags, " ")}
	}
	return remove("runs on this node")
}

// checkDrain lists the pods, and refuses if one of them needs a flag.
func (c *command) checkDrain(ctx context.Context) error {
	if err := c.listAndSelect(ctx); err != nil {
		return err
	}
	var names, flags []string
	for _, p := range c.world.selected {
		if chosen := c.rule(p); chosen.missingFlags != "" {
			c.result.Pods = append(c.result.Pods, p.skipped(chosen.reason))
			names, flags = append(names, p.String()), append(flags, strings.Fields(chosen.missingFlags)...)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(flags)
	err := fmt.Errorf("cannot drain node %q: it would lose %s or their data: %s",
		c.result.Node, report.Count(len(names), "pod"), strings.Join(names, ", "))
	return hint.With(err, "if that is fine, add %s", strings.Join(slices.Compact(flags), " "))
}

// reportReturned names the replacements that came to this node although it is
// cordoned. Evicting them would only bring the next ones.
func (c *command) reportReturned(ctx context.Context, before podSet) {
	// Only a pod that tolerates the cordon is worth waiting for.
	tolerant := map[Owner]bool{}
	for _, p := range c.world.selected {
		if c.world.answers[p.uid].sent && p.controller.kind != "" {
			tolerant[p.owner()] = p.tolerates(cordonTaint)
		}
	}
	returned := func() []*pod {
		return slices.DeleteFunc(c.world.pods.sorted(), func(p *pod) bool {
			_, drained := tolerant[p.owner()]
			return !drained || before[p.uid] != nil || p.terminating
		})
	}
	ctx, cancel := context.WithTimeout(ctx, schedulingTime)
	defer cancel()
	for owner, expected := range tolerant {
		for expected && ctx.Err() == nil && !slices.ContainsFunc(returned(), func(p *pod) bool { return p.owner() == owner }) {
			if c.awaitChange(ctx); c.version == "" {
				_ = c.listPods(ctx) // The drain is done, whatever this finds.
			}
		}
	}
	for _, p := range returned() {
		why := "its controller names this node"
		if p.tolerates(cordonTaint) {
			why = "it tolerates the cordon"
		}
		c.result.Pods = append(c.result.Pods, p.skipped("a replacement that came back: "+why))
		c.result.warn("replacement %s is on this node again, because %s: to keep it away, change %s %s", p, why, p.controller.kind, p.controller.name)
	}
}
