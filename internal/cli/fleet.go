package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
)

func (a *app) fleetCommand() *cobra.Command {
	var strict bool
	var q status.FleetQuery
	c := &cobra.Command{
		Use:   "fleet",
		Short: "Show every node's revision, conflicts and pending restart",
		Long: `Show what each node has published about itself. Nodes that need attention come
first, and that includes those that never reported. It only lists Nodes.
With --revision, a node on any other revision needs attention too.

Unlike the other commands, it finds a kubeconfig as kubectl does: --kubeconfig,
then $KUBECONFIG, then ~/.kube/config.

Exit status: 0 done; 1 with --check, if a node needs attention; 2 error.`,
		Example: "  hook-sync fleet\n  hook-sync fleet --check -l pool=edge -o json",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) (err error) {
			q.Kubeconfig, q.Revision = a.flags.Kubeconfig, a.flags.Revision
			r := fleetReport{Header: report.NewHeader(false)}
			if r.Nodes, err = status.Fleet(c.Context(), q); err != nil {
				return err
			}
			if strict && r.needingAttention() > 0 {
				return a.printAndExit(r, exitAttention)
			}
			return a.print(r)
		},
	}
	c.Flags().BoolVar(&strict, "check", false, "exit 1 if a node needs attention")
	c.Flags().StringVar(&q.Context, "context", "", "use the kubeconfig's context `NAME`")
	c.Flags().StringVarP(&q.Selector, "selector", "l", "", "only nodes whose labels match `SELECTOR`")
	return c
}

type fleetReport struct {
	report.Header
	Nodes []status.Row `json:"nodes"`
}

func (r fleetReport) needingAttention() (n int) {
	for _, node := range r.Nodes {
		if node.NeedsAttention {
			n++
		}
	}
	return n
}

func (r fleetReport) Text(page *report.Page) {
	// One node's long text must not push every row's columns apart.
	cell := func(text string) string { return report.Clip(report.Safe(cmp.Or(text, "-")), 24) }
	rows := make([][]string, len(r.Nodes))
	for i, node := range r.Nodes {
		rows[i] = []string{node.Name, cell(node.Kubelet), cell(node.Revision), cmp.Or(strings.Join(node.Problems, "; "), "ok")}
	}
	page.Table([]string{"NODE", "KUBELET", "REVISION", "STATUS"}, rows)
	page.Gap()
	page.Line("%s: %d in need of attention.", report.Count(len(r.Nodes), "node"), r.needingAttention())
	if r.needingAttention() > 0 {
		page.Line("On such a node, run: hook-sync doctor")
	}
}
