package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/edits"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
)

func (a *app) fleetCommand() *cobra.Command {
	var strict, all bool
	var editsFolder string
	var q status.FleetQuery
	c := &cobra.Command{
		Use:   "fleet",
		Short: "Show every node's revision, edits, conflicts and pending restart",
		Long: `Use this during or after an upgrade, to find the nodes that need attention.

Show what each node has published about itself. Nodes that need attention come
first, and that includes those that never reported. Nodes that report the same
share a row. Each package has a row of its own; --package shows only one of them.
With --revision, a node needs attention if none of its packages is on that one.
With --edits, it does if none has exactly the edits in that folder.

Unlike the other commands, it finds a kubeconfig as kubectl does: --kubeconfig,
then $KUBECONFIG, then ~/.kube/config.

Exit status: 0 done; 1 with --check, if a node needs attention; 2 error.`,
		Example: "  hook-sync fleet\n  hook-sync fleet --check -l pool=edge -o json\n  hook-sync fleet --check --edits site-edits",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) (err error) {
			q.Kubeconfig, q.Context = a.flags.Kubeconfig, a.kubeContext
			if c.Flags().Changed("edits") {
				wanted, err := edits.Read(editsFolder)
				if err != nil {
					return err
				}
				q.Edits = edits.Digest(wanted)
			}
			r := fleetReport{Header: report.NewHeader(false), app: a, all: all, Edits: q.Edits}
			if r.Nodes, err = status.Fleet(c.Context(), q); err != nil {
				return err
			}
			return a.printAndCheck(r, strict && r.needingAttention() > 0)
		},
	}
	c.Flags().BoolVar(&strict, "check", false, "exit 1 if a node needs attention")
	c.Flags().StringVar(&editsFolder, "edits", "", "compare each node with the edits in `DIR`")
	// On a node, these two flags mean something else.
	c.Flags().StringVar(&q.Revision, "revision", "", "the `VERSION` that every node should be on")
	c.Flags().StringVar(&q.Package, "package", "", "show only the package `NAME`")
	c.Flags().BoolVar(&all, "all", false, "give each node a row of its own")
	a.contextFlag(c)
	c.Flags().StringVarP(&q.Selector, "selector", "l", "", "only nodes whose labels match `SELECTOR`")
	return c
}

type fleetReport struct {
	report.Header
	// Edits is the digest of the folder that --edits names.
	Edits string       `json:"edits,omitempty"`
	Nodes []status.Row `json:"nodes"`

	app *app
	all bool
}

func (r fleetReport) needingAttention() (n int) {
	for _, node := range r.Nodes {
		if node.NeedsAttention {
			n++
		}
	}
	return n
}

// fleetRow is a row of the table: one package, on all the nodes that say the same of it.
type fleetRow struct {
	fleetCells
	nodes       []string
	failedSince time.Time
}

// fleetCells is what has to be equal for nodes to share a row.
type fleetCells struct{ pkg, kubelet, revision, edits, status string }

func newFleetCells(node status.Row, p status.PackageReport) fleetCells {
	// One node's long text must not push every row's columns apart.
	cell := func(text string) string { return report.Clip(report.Safe(cmp.Or(text, "-")), 24) }
	problems := p.Problems
	isSaid := slices.ContainsFunc(p.UnreadyReplacements, func(pod string) bool { return strings.Contains(p.RestartWaiting, pod) })
	if p.RestartWaiting != "" && !isSaid {
		problems = append(slices.Clip(problems), p.RestartWaiting) // It is shown with them, but needs no attention.
	}
	return fleetCells{cell(p.Name), cell(node.Kubelet), cell(p.Revision), cell(p.Edits), cmp.Or(strings.Join(problems, "; "), "ok")}
}

// rows returns the table's rows, and the reports that have a problem.
func (r fleetReport) rows() (rows []*fleetRow, inTrouble []status.PackageReport) {
	shared := map[fleetCells]*fleetRow{}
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
			cells := newFleetCells(node, p)
			row := shared[cells]
			if row == nil || r.all {
				row = &fleetRow{fleetCells: cells, failedSince: p.FailedSince}
				shared[cells], rows = row, append(rows, row)
			}
			row.nodes = append(row.nodes, node.Name)
			if p.FailedSince.Before(row.failedSince) {
				row.failedSince = p.FailedSince
			}
		}
	}
	return rows, inTrouble
}

func (r fleetReport) Text(page *report.Page) {
	showPackages := slices.ContainsFunc(r.Nodes, func(node status.Row) bool {
		return len(node.Packages) > 1 || slices.ContainsFunc(node.Packages, status.PackageReport.IsHostPackage)
	})
	showEdits := r.Edits != "" || slices.ContainsFunc(r.Nodes, func(node status.Row) bool { return node.Edits != "" && node.Edits != edits.None })
	columns := func(nodes string, c fleetCells) []string {
		cells := []string{nodes}
		if showPackages {
			cells = append(cells, c.pkg)
		}
		cells = append(cells, c.kubelet, c.revision)
		if showEdits {
			cells = append(cells, c.edits)
		}
		return append(cells, c.status)
	}
	rows, inTrouble := r.rows()
	var table [][]string
	for _, row := range rows {
		if !row.failedSince.IsZero() {
			row.status += "; failing since " + report.Date(row.failedSince)
		}
		table = append(table, columns(report.Some(row.nodes, 3, len(row.nodes)), row.fleetCells))
	}
	page.Table(columns("NODE", fleetCells{"PACKAGE", "KUBELET", "REVISION", "EDITS", "STATUS"}), table)
	page.Gap()
	page.Line("%s: %d in need of attention.", report.Count(len(r.Nodes), "node"), r.needingAttention())
	if r.Edits != "" {
		page.Line("The folder's edits are %s. On a node that differs, run \"edits apply\" with that folder.", r.Edits)
	}
	r.app.adviseOnStop(page, stoppedNodes(r.Nodes), false)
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
		command := r.app.process.Command() + " doctor"
		if snap, isSnap := strings.CutPrefix(p.Name, config.SnapPrefix); byName && isSnap {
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
