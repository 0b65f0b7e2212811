package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff [HOOK...]",
		Short: "Show what you changed, and what the package changed",
		Long: `Use this to understand a conflict before you resolve it.

Show, as a unified diff against the recorded copy, what was changed on this node
and what was changed in the package. A conflict has both. With no record, it
compares the installed copy with the shipped one.

Exit status: 0 no difference; 1 differences; 2 error.`,
		Example:           "  hook-sync diff\n  hook-sync diff reconcile.d/10-pods-restart",
		Args:              arguments(0, -1),
		ValidArgsFunction: a.completeHooks,
		RunE: func(c *cobra.Command, names []string) error {
			return a.withHooks(c.Context(), func(o sync.Options) error {
				comparisons, err := sync.Compare(c.Context(), o, names...)
				if err != nil {
					return err
				}
				return a.printDiffs(comparisons)
			})
		},
	}
}

func (a *app) printDiffs(comparisons []sync.Comparison) error {
	r := diffReport{Header: report.NewHeader(false), Hooks: []hookDiff{}}
	for _, c := range comparisons {
		if text := unifiedDiff(c); text != "" {
			r.Hooks = append(r.Hooks, hookDiff{c.Item, text})
			if a.format == report.Text {
				if err := a.writeDiff(a.stdout, text); err != nil {
					return err
				}
			}
		}
	}
	return a.printAndCheck(r, len(r.Hooks) > 0)
}

// writeDiff keeps every byte for patch, except on a terminal.
func (a *app) writeDiff(to *os.File, text string) error {
	if isTerminal(to) {
		text = diffForTerminal(text, a.process.Getenv("NO_COLOR") == "" && a.process.Getenv("TERM") != "dumb")
	}
	_, err := io.WriteString(to, text)
	return err
}

type hookDiff struct {
	sync.Item
	Diff string `json:"diff"`
}

type diffReport struct {
	report.Header
	Hooks []hookDiff `json:"hooks"`
}

// Text has nothing to add to writeDiff: a page would alter the bytes.
func (diffReport) Text(*report.Page) {}
