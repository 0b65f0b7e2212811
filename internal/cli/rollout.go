package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/status"
)

const kubeconfigHelp = `It finds a kubeconfig as kubectl does: --kubeconfig, then $KUBECONFIG, then
~/.kube/config.`

func (a *app) rolloutCommand() *cobra.Command {
	return parent("rollout", "Limit how many nodes restart pods at once",
		a.rolloutInitCommand(), a.rolloutStatusCommand(), a.rolloutPauseCommand(), a.rolloutResumeCommand(), a.rolloutReleaseCommand())
}

func (a *app) rolloutInitCommand() *cobra.Command {
	policy := rollout.DefaultPolicy()
	var days, accounts []string
	c := &cobra.Command{
		Use:   "init --max-nodes N",
		Short: "Print the objects that set the limit",
		Long: `Use this once for a cluster, so that a bad upgrade stops at the first nodes.

Print the objects that limit a rollout, for "kubectl apply -f -". It contacts
no cluster, and the nodes need no setting. To change the limit, apply the
objects again: that keeps the slots that are held, and a pause.

With --days, --start-time or --end-time, nodes take a slot only inside that
window. One that ends before it starts runs over midnight into the next day.

Exit status: 0 done; 2 error.`,
		Example: `  hook-sync rollout init --max-nodes 2 | kubectl apply -f -
  hook-sync rollout init --max-nodes 1 --days sun --end-time 05:00`,
		Args: arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			policy.Window.Days = strings.Join(days, ",")
			text, err := rollout.Manifest(policy, accounts)
			if err != nil {
				return usageError(c, err)
			}
			return a.print(objectList(text))
		},
	}
	f := c.Flags()
	f.IntVar(&policy.MaxNodes, "max-nodes", 0, "at most `N` nodes restart pods at once")
	f.DurationVar(&policy.MinReady, "min-ready", policy.MinReady, "`TIME` pods must stay up")
	f.StringArrayVar(&days, "days", nil, "the window's `DAYS`, such as mon,tue")
	f.StringVar(&policy.Window.Start, "start-time", "", "the window opens at `HH:MM`")
	f.StringVar(&policy.Window.End, "end-time", "", "the window closes at `HH:MM`")
	f.StringVar(&policy.Window.Zone, "time-zone", "", "the window's time `ZONE` (default UTC)")
	f.StringArrayVar(&accounts, "service-account", nil, "let `NAMESPACE/NAME` take slots too")
	f.DurationVar(&policy.BackOffAfter, "back-off-after", policy.BackOffAfter, "ask less after `TIME`")
	f.Lookup("back-off-after").DefValue = report.Duration(policy.BackOffAfter)
	return c
}

func (a *app) rolloutStatusCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes are restarting, and what they wait for",
		Long: `Use this when a node waits for a slot, to see why.

Show the limit and the nodes that hold a slot. For each of them, show since
when, and which pod it waits for. If the rollout has stopped, say what to do.

` + kubeconfigHelp + `

Exit status: 0 done; 1 with --check, while the rollout is paused, a slot is held,
or a failed hook keeps a node from taking one; 2 error.`,
		Example: "  hook-sync rollout status\n  hook-sync rollout status --check -o json",
		Args:    arguments(0, 0),
	}
	check := c.Flags().Bool("check", false, "exit 1 if paused, stopped, or a slot is held")
	a.runAsAdmin(c, func(ctx context.Context, client *kube.Client, _ []string) error {
		state, err := rollout.ReadStatus(ctx, client)
		if err != nil {
			return err
		}
		r := rolloutReport{Header: report.NewHeader(false), Status: state, app: a}
		if state.Limited {
			// Only the nodes' reports tell of a failed hook. Credentials that may not list them still show the slots.
			nodes, _ := status.Fleet(ctx, a.wholeFleet())
			r.addStopped(stoppedNodes(nodes))
		}
		return a.printAndCheck(r, *check && (state.Paused || len(state.Held()) > 0 || len(r.Stopped) > 0))
	})
	return c
}

func (a *app) rolloutPauseCommand() *cobra.Command {
	return a.changeRollout(&cobra.Command{
		Use:   "pause",
		Short: "Keep every node from beginning a restart",
		Long: `Use this when an upgrade looks wrong and you need time to find out why.

Let no node take a slot. A node that holds one finishes its restart.`,
		Args: arguments(0, 0),
	}, func(ctx context.Context, client *kube.Client, _ []string, r *rolloutChange) (err error) {
		r.done, r.needless = "paused the rollout", "The rollout is paused already."
		r.Changed, err = rollout.SetPaused(ctx, client, true, r.DryRun)
		return err
	})
}

func (a *app) rolloutResumeCommand() *cobra.Command {
	return a.changeRollout(&cobra.Command{
		Use:   "resume",
		Short: "Let nodes begin their restarts again",
		Long: `Use this after "rollout pause", when the upgrade may continue.

End the pause, so that nodes take slots again.`,
		Args: arguments(0, 0),
	}, func(ctx context.Context, client *kube.Client, _ []string, r *rolloutChange) (err error) {
		r.done, r.needless = "resumed the rollout", "The rollout is not paused."
		r.Changed, err = rollout.SetPaused(ctx, client, false, r.DryRun)
		return err
	})
}

func (a *app) rolloutReleaseCommand() *cobra.Command {
	return a.changeRollout(&cobra.Command{
		Use:   "release NODE",
		Short: "Free a node's slot at once",
		Long: `Use this when one broken node blocks a rollout that is otherwise healthy.

Free a node's slot, so that the rollout goes on although that node's pods are
not Ready. The node takes a slot again only to evict another pod.`,
		Args: arguments(1, 1),
	}, func(ctx context.Context, client *kube.Client, args []string, r *rolloutChange) (err error) {
		node := strings.ToLower(args[0])
		r.done, r.needless = "released the slot of node "+node, "Node "+node+" holds no slot."
		r.Changed, err = rollout.Release(ctx, client, node, r.DryRun)
		return err
	})
}

// changeRollout completes a command that changes the policy or the slots.
func (a *app) changeRollout(c *cobra.Command, change func(context.Context, *kube.Client, []string, *rolloutChange) error) *cobra.Command {
	c.Long += "\n\n" + kubeconfigHelp + "\n\nExit status: 0 done, also if there was nothing to change; 2 error."
	c.Example = "  hook-sync rollout " + strings.Replace(c.Use, "NODE", "worker-2", 1)
	var dryRun bool
	dryRunFlag(c, &dryRun)
	a.runAsAdmin(c, func(ctx context.Context, client *kube.Client, args []string) error {
		r := rolloutChange{Header: report.NewHeader(dryRun)}
		if err := change(ctx, client, args, &r); err != nil {
			return err
		}
		return a.print(r)
	})
	return c
}

// runAsAdmin has c call work with the credentials that fleet would use.
func (a *app) runAsAdmin(c *cobra.Command, work func(context.Context, *kube.Client, []string) error) {
	a.contextFlag(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		client, err := kube.ConnectLikeKubectl(c.Context(), a.flags.Kubeconfig, a.kubeContext)
		if err != nil {
			return err
		}
		defer client.Close()
		return work(c.Context(), client, args)
	}
}

func (a *app) wholeFleet() status.FleetQuery {
	return status.FleetQuery{Kubeconfig: a.flags.Kubeconfig, Context: a.kubeContext}
}

// objectList is Kubernetes objects, as YAML documents.
type objectList string

func (l objectList) Text(page *report.Page) {
	for line := range strings.Lines(string(l)) {
		page.Line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// MarshalJSON gives one List, which kubectl applies as it does the documents.
func (l objectList) MarshalJSON() ([]byte, error) {
	list := struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []map[string]any `json:"items"`
	}{APIVersion: "v1", Kind: "List"}
	for document := range strings.SplitSeq(string(l), "---\n") {
		var item map[string]any
		if err := yaml.Unmarshal([]byte(document), &item); err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	return json.Marshal(list)
}

type rolloutReport struct {
	report.Header
	rollout.Status
	Stopped []stoppedNode `json:"stopped,omitempty"`
	app     *app
}

// stoppedNode is a node that shows signs of a bad release.
type stoppedNode struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
	rollout.Revisions
	// byHook tells a node with a failed hook from one that holds a slot.
	byHook bool
}

func stoppedNodes(nodes []status.Row) (stopped []stoppedNode) {
	for _, node := range nodes {
		for _, p := range node.Packages {
			if p.StopsRollout {
				stopped = append(stopped, stoppedNode{
					node.Name, strings.Join(p.Problems, "; "), rollout.Revisions{Revision: p.Revision, Previous: p.PreviousRevision}, p.FailedHookCount > 0,
				})
			}
		}
	}
	return stopped
}

// addStopped adds what the nodes report. A slot has the revisions from when it was
// taken, and its node may have been reverted since.
func (r *rolloutReport) addStopped(stopped []stoppedNode) {
	for _, s := range stopped {
		if i := slices.IndexFunc(r.Slots, func(slot rollout.Holder) bool { return slot.Node == s.Node }); i >= 0 {
			r.Slots[i].Revisions = s.Revisions
		}
		if s.byHook {
			r.Stopped = append(r.Stopped, s)
		}
	}
}

// adviseOnStop says what to do about the nodes at which a rollout has stopped.
func (a *app) adviseOnStop(page *report.Page, stopped []stoppedNode, paused bool) {
	if len(stopped) == 0 {
		return
	}
	lead := "If the release is at fault,"
	if !paused {
		page.Line("%s keep it from further nodes: %s", lead, a.adminCommand("rollout pause"))
		lead = "Then"
	}
	nodes := map[rollout.Revisions][]string{}
	var order []rollout.Revisions
	for _, s := range stopped {
		if nodes[s.Revisions] == nil {
			order = append(order, s.Revisions)
		}
		if !slices.Contains(nodes[s.Revisions], s.Node) {
			nodes[s.Revisions] = append(nodes[s.Revisions], s.Node)
		}
	}
	for _, revisions := range order[:min(len(order), 3)] {
		names, back := report.Some(nodes[revisions], 3, len(nodes[revisions])), "the release that was there before"
		if revisions.Previous != "" {
			back = "revision " + revisions.Previous
		}
		if revisions.Previous != "" && revisions.Previous == revisions.Revision {
			page.Line("The revert to %s has been made already on %s.", back, names)
		} else {
			page.Line(`%s revert %s to %s, with "snap revert" or the package manager, and resume.`, lead, names, back)
		}
	}
}

func (r rolloutReport) Text(page *report.Page) {
	if !r.Limited {
		page.Line("This cluster has no limit, so all its nodes may restart pods at once.")
		page.Line("Set one with: %s", r.app.adminCommand("rollout init --max-nodes 1 | kubectl apply -f -"))
		return
	}
	rows := make([][]string, len(r.Slots))
	for i, slot := range r.Slots {
		since, waitingFor := "-", cmp.Or(slot.WaitingFor, "its pods are being evicted")
		if !slot.Since.IsZero() {
			since = report.Date(slot.Since)
		}
		if slot.Deleted {
			waitingFor = "the Node has been deleted, so the slot is free"
		}
		rows[i] = []string{slot.Node, since, waitingFor}
	}
	// A holder that is cut off reports nothing, so any holder may be where the rollout has stopped.
	var stopped []stoppedNode
	for _, slot := range r.Held() {
		stopped = append(stopped, stoppedNode{Node: slot.Node, Revisions: slot.Revisions})
	}
	holders := len(stopped)
	for _, s := range r.Stopped {
		if !slices.ContainsFunc(stopped[:holders], func(holder stoppedNode) bool { return holder.Node == s.Node }) {
			rows, stopped = append(rows, []string{s.Node, "-", "stopped: " + s.Reason}), append(stopped, s)
		}
	}
	page.Table([]string{"NODE", "SINCE", "STATUS"}, rows)
	page.Gap()
	page.Line("%d of %s in use. A node keeps its slot until its pods have stayed up for %s.", holders, report.Count(r.MaxNodes, "slot"), r.MinReady)
	if r.Window != (rollout.Window{}) && r.Opens.IsZero() {
		page.Line("The maintenance window is open: %s.", r.Window)
	} else if r.Window != (rollout.Window{}) {
		page.Line("The maintenance window opens at %s: %s.", report.Date(r.Opens), r.Window)
	}
	if holders > 0 {
		page.Line("If a node is stuck for a cause of its own, go on without it: %s", r.app.adminCommand("rollout release "+report.ShellWord(stopped[0].Node)))
	}
	r.app.adviseOnStop(page, stopped, r.Paused)
	if r.Paused {
		page.Line("The rollout is paused. Resume it with: %s", r.app.adminCommand("rollout resume"))
	}
}

// rolloutChange is the report of pause, resume and release.
type rolloutChange struct {
	report.Header
	Changed bool `json:"changed"`
	// done completes "hook-sync has …", and needless says why there was nothing to do.
	done, needless string
}

func (r rolloutChange) Text(page *report.Page) {
	switch {
	case !r.Changed:
		page.Line("%s", r.needless)
	case r.DryRun:
		page.Line("Dry run: this would have %s.", r.done)
	default:
		page.Line("%s.", strings.ToUpper(r.done[:1])+r.done[1:])
	}
}
