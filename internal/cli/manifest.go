package cli

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/report"
)

func (a *app) manifestCommand() *cobra.Command {
	return parent("manifest", "Write or check the manifest of a shipped tree", a.generateCommand(), a.verifyCommand())
}

func (a *app) generateCommand() *cobra.Command {
	var opts hooks.GenerateOptions
	var dryRun bool
	c := &cobra.Command{
		Use:   "generate DIR",
		Short: "Write DIR/manifest.yaml",
		Long: `Use this when you build a package, after the last change to its hooks.

Write DIR/manifest.yaml: each hook's checksum, and what the package shipped
before. Earlier copies let a node with no record tell an old hook from an
edited one. The copies that the existing manifest lists are kept too.

Each --host-path names a path of the package that pods mount, so that an upgrade
restarts those pods. Without the flag, the manifest keeps the paths that it has.

Exit status: 0 done; 2 error.`,
		Example: "  hook-sync manifest generate default-hooks --version 1.32.0 --git\n  hook-sync manifest generate default-hooks --host-path /opt/agent",
		Args:    arguments(1, 1),
		RunE: func(c *cobra.Command, args []string) error {
			// As for the other commands, --host-path "" asks for the empty list.
			opts.HostPaths = slices.DeleteFunc(opts.HostPaths, func(path string) bool { return path == "" })
			m, err := hooks.Generate(c.Context(), args[0], opts)
			if err != nil {
				return err
			}
			data, err := m.Encode()
			r := generateReport{Header: report.NewHeader(dryRun), File: filepath.Join(args[0], hookfile.ManifestName), Version: m.Version, HostPaths: m.HostPaths}
			present, _ := files.ReadPath(r.File, hookfile.MaxSize) // There may be none yet.
			r.Changed = !bytes.Equal(present, data)
			if err == nil && !dryRun {
				err = files.ReplaceFile(r.File, data, 0o644)
			}
			if err != nil {
				return err
			}
			r.Shipped, r.Retired = append([]string{}, slices.Sorted(maps.Keys(m.Hooks))...), slices.Sorted(maps.Keys(m.Retired))
			for _, name := range r.Shipped {
				for _, former := range m.Hooks[name].RenamedFrom {
					r.Renames = append(r.Renames, rename{former, name})
				}
			}
			return a.print(r)
		},
	}
	c.Flags().StringVar(&opts.Version, "version", "", "label the manifest with `VERSION`")
	c.Flags().BoolVar(&opts.Git, "git", false, "read earlier copies from git's history")
	c.Flags().StringArrayVar(&opts.Previous, "previous", nil, "an earlier tree, `OLD_DIR` (repeatable, oldest first)")
	c.Flags().StringArrayVar(&opts.HostPaths, "host-path", nil, "a `PATH` of the package that pods mount (repeatable)")
	dryRunFlag(c, &dryRun)
	return c
}

type generateReport struct {
	report.Header
	Changed   bool     `json:"changed"`
	File      string   `json:"file"`
	Version   string   `json:"version,omitempty"`
	HostPaths []string `json:"hostPaths,omitempty"`
	Shipped   []string `json:"shipped"`
	Retired   []string `json:"retired,omitempty"`
	Renames   []rename `json:"renames,omitempty"`
}

type rename struct {
	From string `json:"from"`
	Path string `json:"path"`
}

func (r generateReport) Text(page *report.Page) {
	verb := "Wrote"
	if r.DryRun {
		verb = "Would write"
	}
	page.Line("%s %s: %s, %d retired.", verb, r.File, report.Count(len(r.Shipped), "hook"), len(r.Retired))
	if len(r.HostPaths) > 0 {
		page.Line("An upgrade restarts the pods that mount %s.", strings.Join(r.HostPaths, " or "))
	}
	for _, r := range r.Renames {
		page.Line("%s is renamed from %s.", r.Path, r.From)
	}
}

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
				return hint.With(fmt.Errorf("%q has no %s", args[0], hookfile.ManifestName), "write one with: %s", r.next)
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
