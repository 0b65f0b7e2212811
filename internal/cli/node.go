package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/pods"
)

func (a *app) nodeCommand() *cobra.Command {
	return parent("node", "Drain this node before a minor upgrade, and uncordon it", a.drainCommand(), a.uncordonCommand())
}

func (a *app) drainCommand() *cobra.Command {
	var o pods.DrainOptions
	c := &cobra.Command{
		Use:   "drain",
		Short: "Cordon this node and evict its pods",
		Long: `Use this before you upgrade the kubelet to another minor version.

Cordon this node and evict its pods, except DaemonSet and mirror pods. The
node's own credentials are enough. If the cordon fails, no pod is touched.

Exit status: 0 done; 2 error; 75 pods remain or the API server is down.`,
		Example: `  hook-sync node drain --dry-run=server
  hook-sync node drain --delete-emptydir-data --timeout 10m`,
		Args: arguments(0, 0),
	}
	f := c.Flags()
	f.BoolVar(&o.Force, "force", false, "also evict pods that have no controller")
	f.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false, "also evict pods that use an emptyDir")
	addEvictionFlag(c, &o.Options)
	addPodFlags(c, &o.Options)
	a.runPods(c, &o.Options, "drain", func(ctx context.Context, s *agent.Node) (*pods.Result, error) {
		return pods.Drain(ctx, s.PodNode(), o)
	})
	return c
}

func (a *app) uncordonCommand() *cobra.Command {
	var o pods.Options
	c := &cobra.Command{
		Use:   "uncordon",
		Short: "Let new pods onto this node again",
		Long: `Use this after "node drain", once the upgrade is done.

Remove the cordon that hook-sync set. A cordon that someone else set is removed
only with --force.

Exit status: 0 done; 2 error; 75 the API server is down.`,
		Example: "  hook-sync node uncordon",
		Args:    arguments(0, 0),
	}
	force := c.Flags().Bool("force", false, "also remove someone else's cordon")
	a.runPods(c, &o, "", func(ctx context.Context, s *agent.Node) (*pods.Result, error) {
		return pods.Uncordon(ctx, s.PodNode(), o, *force)
	})
	return c
}
