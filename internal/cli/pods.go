package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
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

// podsReport is the report of every pod and node command.
type podsReport struct {
	*pods.Result

	app *app
	// verb is empty for a command that removes no pod.
	verb   string
	failed bool
	// inHook is set when the text goes to a runner's log, every few seconds.
	inHook bool
	// callerReports is set in a hook of a refresh, whose own report lists the pods.
	callerReports bool
}

func (r podsReport) Text(page *report.Page) {
	if r.inHook && r.Marker != "" && !r.DryRun {
		for _, o := range r.Pods {
			if o.State == pods.Done && !r.callerReports {
				page.Line("Restarted %s/%s.", o.Namespace, o.Name)
			}
		}
		return
	}
	pods.Table(page, r.Pods)
	page.Gap()
	where := "all nodes"
	if r.Node != "" {
		where = "node " + r.Node
	}
	switch {
	case len(r.Pods) > 0:
		page.Line("On %s: %s.", where, r.tally())
	case r.failed, r.Slot != "":
	case r.Note != "":
		page.Line("Nothing to do: %s.", r.Note)
		return
	case r.verb != "":
		page.Line("No pod to %s on %s.", r.verb, where)
	}
	if r.DryRun && r.Slot == pods.SlotWaiting && r.Note != "" {
		page.Line("No pod would be restarted yet: %s.", r.Note)
	}
	replacementLines(page, r.Replacements)
	if line := r.cordonLine(); line != "" {
		page.Line(line, r.Node)
	}
	switch {
	case r.DryRun:
		page.Line("Dry run: nothing was changed.")
	case r.Cordon == pods.CordonSet:
		page.Line("Uncordon it with: %s", r.app.command("node", "uncordon"))
	case r.Marker == pods.MarkerRemoved:
		page.Line("The restart is complete.")
	case r.Marker == pods.MarkerKept && r.failed:
		page.Line("The restart is still pending.")
	}
}

func replacementLines(page *report.Page, replacements []pods.Replacement) {
	for _, replacement := range replacements {
		page.Line("After a restart, %s.", replacement.Reason)
	}
}

func (r podsReport) tally() string {
	counts := map[string]int{}
	for _, o := range r.Pods {
		switch {
		case o.Action == pods.Skip:
			counts["skipped"]++
		case o.Remains():
			counts["left"]++
		case o.State == pods.Planned:
			counts["to "+string(o.Action)]++
		case o.Action == pods.Evict:
			counts["evicted"]++
		default:
			counts["deleted"]++
		}
	}
	var parts []string
	for _, kind := range []string{"to evict", "to delete", "evicted", "deleted", "left", "skipped"} {
		if counts[kind] > 0 {
			parts = append(parts, report.Count(counts[kind], "pod")+" "+kind)
		}
	}
	return strings.Join(parts, ", ")
}

// cordonLine gives a format that takes the node's name.
func (r podsReport) cordonLine() string {
	switch {
	case r.Cordon == pods.CordonSet && r.DryRun:
		return "Node %s would be cordoned."
	case r.Cordon == pods.CordonSet:
		return "Node %s is cordoned."
	case r.WouldCordon:
		return "Node %s would be cordoned meanwhile."
	case r.Cordon == pods.CordonLifted && r.DryRun:
		return "Node %s would be uncordoned."
	case r.Cordon == pods.CordonLifted:
		return "Node %s is uncordoned."
	case r.Cordon == pods.CordonKept:
		return "Node %s stays cordoned."
	case r.Cordon == pods.CordonAbsent:
		return "Node %s is not cordoned."
	}
	return ""
}
