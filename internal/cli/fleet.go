package cli

import (
	"cmp"
	"slices"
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
		Long: `Use this during or after an upgrade, to find the nodes that need attention.

Show what each node has published about itself. Nodes that need attention come
first, and that includes those that never reported. It only lists Nodes.
Each package on a node has a row of its own; --package shows only one of them.
With --revision, a node needs attention if none of its packages is on that one.

Unlike the other commands, it finds a kubeconfig as kubectl does: --kubeconfig,
then $KUBECONFIG, then ~/.kube/config.

Exit status: 0 done; 1 with --check, if a node needs attention; 2 error.`,
		Example: "  hook-sync fleet\n  hook-sync fleet --check -l pool=edge -o json",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) (err error) {
			q.Kubeconfig, q.Package, q.Revision = a.flags.Kubeconfig, a.flags.Package, a.flags.Revision
			r := fleetReport{Header: report.NewHeader(false), program: a.process.Command()}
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

	program string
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
	heading := []string{"NODE", "PACKAGE", "KUBELET", "REVISION", "STATUS"}
	var rows [][]string
	showPackages := false
	var inTrouble []status.PackageReport
	for _, node := range r.Nodes {
		packages := node.Packages
		if len(packages) == 0 {
			packages = []status.PackageReport{{}}
		}
		for i, p := range packages {
			if i == 0 {
				p.Problems = slices.Concat(p.Problems, node.NodeProblems)
			}
			if len(p.Problems) > 0 {
				inTrouble = append(inTrouble, p)
			}
			if p.RestartWaiting != "" {
				p.Problems = append(slices.Clip(p.Problems), p.RestartWaiting) // It is shown with them, but needs no attention.
			}
			showPackages = showPackages || i > 0 || p.IsHostPackage()
			rows = append(rows, []string{node.Name, cell(p.Name), cell(node.Kubelet), cell(p.Revision), cmp.Or(strings.Join(p.Problems, "; "), "ok")})
		}
	}
	if !showPackages {
		heading = slices.Delete(heading, 1, 2)
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 1, 2)
		}
	}
	page.Table(heading, rows)
	page.Gap()
	page.Line("%s: %d in need of attention.", report.Count(len(r.Nodes), "node"), r.needingAttention())
	lead := "On such a node, run"
	for _, command := range r.doctorCommands(inTrouble, showPackages) {
		page.Line("%s: %s", lead, command)
		lead = "Or, for another package"
	}
}

// doctorCommands returns the commands that examine the first few of the packages.
func (r fleetReport) doctorCommands(packages []status.PackageReport, byName bool) (commands []string) {
	const most = 3
	for _, p := range packages {
		command := r.program + " doctor"
		if snap, isSnap := strings.CutPrefix(p.Name, status.SnapPrefix); byName && isSnap {
			command += " --snap " + report.ShellWord(snap)
		} else if p.IsHostPackage() {
			command += " --package " + report.ShellWord(p.Name)
		}
		if len(commands) < most && !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return commands
}
