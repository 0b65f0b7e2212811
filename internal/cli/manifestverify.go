package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify DIR",
		Short: "Check DIR against its manifest",
		Long: `Use this in your package's tests, to catch a manifest that is out of date.

Check that DIR holds exactly the hooks that its manifest lists, with the same
checksums and execute bits.

Exit status: 0 they agree; 1 they do not; 2 no manifest, or a bad one.`,
		Example: "  hook-sync manifest verify default-hooks",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			r := verifyReport{Header: report.NewHeader(false), Mismatches: []mismatch{}, next: a.process.Command() + " manifest generate " + report.ShellWord(args[0])}
			tree, err := hooks.Open(args[0])
			if found, ok := errors.AsType[hooks.MismatchError](err); ok {
				for _, m := range found {
					r.Mismatches = append(r.Mismatches, mismatch(m))
				}
				return a.printAndCheck(r, true)
			} else if err != nil {
				return err
			}
			defer tree.Close()
			if !tree.HasManifest {
				return hint.With(fmt.Errorf("%q has no %s", args[0], hooks.ManifestName), "write one with: %s", r.next)
			}
			return a.print(r)
		},
	}
}

type mismatch struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

type verifyReport struct {
	report.Header
	Mismatches []mismatch `json:"mismatches"`
	next       string
}

func (r verifyReport) Text(page *report.Page) {
	if len(r.Mismatches) == 0 {
		page.Line("The manifest matches its tree.")
		return
	}
	var rows [][]string
	for _, m := range r.Mismatches {
		rows = append(rows, []string{m.Path, m.Reason})
	}
	page.Table([]string{"HOOK", "MISMATCH"}, rows)
	page.Gap()
	page.Line("Next: %s", r.next)
}
