package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/pods"
)

func (a *app) podsCommand() *cobra.Command {
	c := parent("pods", "Find stale mounts, restart this node's pods, or prune finished ones", a.staleCommand(), a.restartCommand(), a.pruneCommand())
	a.hostRootFlag(c.PersistentFlags())
	return c
}

func (a *app) restartCommand() *cobra.Command {
	var o pods.RestartOptions
	c := &cobra.Command{
		Use:   "restart",
		Short: "Restart this node's pods that mount a host path",
		Long: `Use this when pods still hold files that an upgrade has replaced.

Evict this node's pods that mount a --host-path, so that their controllers
bring them back with fresh mounts. One controller's pods go one at a time.

With --if-pending, restart the pods that need a restart after the last refresh,
because they still use the old revision's files. Each goes once, and then the
marker is removed. With --stale, restart the pods in which "pods stale" finds a
stale mount, whatever its path, and whether or not there was a refresh.

A pod waits if its replacement could not start, or would be worse off. If the
cluster has a rollout limit, the node needs a slot first, and keeps it until its
replacements have stayed Ready.

Exit status: 0 done; 2 error; 75 pods remain, the node waits for a slot or for
a replacement, MicroK8s is about to restart pods, or the API server is down.`,
		Example: `  hook-sync pods restart --if-pending --dry-run
  hook-sync pods restart --stale
  hook-sync pods restart -n kube-system -l k8s-app=calico-node`,
		Args: arguments(0, 0),
	}
	f := c.Flags()
	f.BoolVar(&o.IfPending, "if-pending", false, "only what the last refresh left to restart")
	f.BoolVar(&o.Stale, "stale", false, "the pods that hold a stale mount of any path")
	f.BoolVar(&o.Wait, "wait", false, "wait until the replacements are Ready")
	f.BoolVar(&o.Cordon, "cordon", false, "keep new pods off the node meanwhile")
	a.hostPathFlag(f)
	addEvictionFlag(c, &o.Options)
	addPodFlags(c, &o.Options)
	a.runPods(c, &o.Options, "restart", func(ctx context.Context, s *agent.Node) (*pods.Result, error) {
		s.Unattended = s.Unattended || o.IfPending
		if !f.Changed("cordon") {
			o.Cordon = s.Restart.Cordon
		}
		return pods.Restart(ctx, s.PodNode(), o)
	})
	return c
}

func (a *app) pruneCommand() *cobra.Command {
	var o pods.PruneOptions
	c := &cobra.Command{
		Use:   "prune",
		Short: "Delete finished pods",
		Long: `Use this when finished pods have piled up.

Delete this node's Succeeded and Failed pods, in all namespaces. The pods of a
Job that is still running are kept.

Exit status: 0 done; 2 error; 75 pods remain or the API server is down.`,
		Example: `  hook-sync pods prune --dry-run
  hook-sync pods prune --phase Failed --older-than 24h --all-nodes`,
		Args: arguments(0, 0),
	}
	f := c.Flags()
	f.StringArrayVar(&o.Phases, "phase", nil, "only this `PHASE`: Succeeded or Failed")
	f.DurationVar(&o.OlderThan, "older-than", 0, "only pods that finished at least `TIME` ago")
	f.BoolVar(&o.AllNodes, "all-nodes", false, "every node's pods, not only this one's")
	_ = c.RegisterFlagCompletionFunc("phase", cobra.FixedCompletions([]string{"Succeeded", "Failed"}, cobra.ShellCompDirectiveNoFileComp))
	addPodFlags(c, &o.Options)
	a.runPods(c, &o.Options, "prune", func(ctx context.Context, s *agent.Node) (*pods.Result, error) {
		return pods.Prune(ctx, s.PodNode(), o)
	})
	return c
}

func addEvictionFlag(c *cobra.Command, o *pods.Options) {
	c.Flags().BoolVar(&o.DisableEviction, "disable-eviction", false, "delete pods, whatever their budgets say")
}

func addSelectorFlags(c *cobra.Command, o *pods.Options) {
	f := c.Flags()
	f.StringVarP(&o.Namespace, "namespace", "n", "", "only pods in this `NAMESPACE`")
	f.StringVarP(&o.Labels, "selector", "l", "", "only pods whose labels match `QUERY`")
	f.StringVar(&o.Fields, "field-selector", "", "only pods whose fields match `QUERY`")
}

// addPodFlags adds the flags of a command that removes pods.
func addPodFlags(c *cobra.Command, o *pods.Options) {
	addSelectorFlags(c, o)
	f := c.Flags()
	f.Int64Var(&o.GracePeriod, "grace-period", -1, "`SECONDS` to stop, or -1 for the pod's own")
	f.IntVar(&o.Concurrency, "concurrency", 0, "`N` pods at a time (default 16)")
}

// runPods gives c the flags of every command that talks to the cluster, and
// has it report what work did. verb completes "No pod to …".
func (a *app) runPods(c *cobra.Command, o *pods.Options, verb string, work func(context.Context, *agent.Node) (*pods.Result, error)) {
	commandTimeoutFlag(c, &o.Timeout)
	c.Flags().VarPF(&o.DryRun, "dry-run", "", "change nothing: client or server").NoOptDefVal = string(pods.ClientDryRun)
	c.RunE = func(c *cobra.Command, _ []string) error {
		s, err := a.podSettings(c, o)
		if err != nil {
			return err
		}
		progress := a.newProgress()
		progress.forCaller = s.CallerReportsRestart()
		o.Progress, o.Waiting = progress.show, a.waiting
		result, err := work(c.Context(), s)
		progress.clear()
		if result == nil {
			return err
		}
		r := podsReport{Result: result, verb: verb, failed: err != nil, inHook: s.Event != "", callerReports: s.CallerReportsRestart(), app: a}
		return a.finishPods(r, err, r.callerReports && result.Slot.Unfinished() && s.RolloutWait(c.Context()) != "")
	}
}

// podSettings resolves the settings, and takes from them the options that no flag has set.
func (a *app) podSettings(c *cobra.Command, o *pods.Options) (*agent.Node, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	if !c.Flags().Changed("timeout") {
		o.Timeout = s.Restart.Timeout
	}
	if !c.Flags().Changed("concurrency") {
		o.Concurrency = s.Restart.Concurrency
	}
	return s, nil
}

// finishPods prints the report, unless an error left nothing to report. With
// callerExplains, the refresh that runs our hook says why the restart is not done.
func (a *app) finishPods(r podsReport, err error, callerExplains bool) error {
	a.warn(r.Warnings)
	again := errors.Is(err, pods.ErrTryAgain)
	if again {
		r.Note = err.Error()
	}
	if err == nil || again || len(r.Pods) > 0 {
		if printErr := a.print(r); printErr != nil {
			return cmp.Or(err, printErr)
		}
	}
	if again {
		if !callerExplains {
			a.printError("not done", err)
		}
		return exitTryAgain
	}
	return err
}
