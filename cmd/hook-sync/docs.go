package main

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hook-sync/hook-sync/internal/manual"
)

// docsCommand writes the reference from the commands themselves, so that help,
// man pages and docs/commands.md cannot disagree.
func (a *app) docsCommand() *cobra.Command {
	var date string
	man := &cobra.Command{
		Use: "man DIR", Short: "Write the man pages into DIR", Args: arguments(1, 1),
		RunE: func(c *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			for name, page := range manual.ManPages(describe(c.Root()), thisVersion().Version, date) {
				if err := os.WriteFile(filepath.Join(args[0], name), []byte(page), 0o644); err != nil {
					return err
				}
			}
			return nil
		},
	}
	man.Flags().StringVar(&date, "date", time.Now().Format(time.DateOnly), "the pages' `DATE`")
	markdown := &cobra.Command{
		Use: "markdown", Short: "Print the command reference", Args: arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			_, err := io.WriteString(a.stdout, manual.Markdown(describe(c.Root())))
			return err
		},
	}
	c := parent("docs", "Write the reference", man, markdown)
	c.Hidden = true
	return c
}

func describe(c *cobra.Command) manual.Command {
	d := manual.Command{
		Path: c.CommandPath(), Usage: c.UseLine(), Summary: c.Short, Description: cmp.Or(c.Long, c.Short+"."),
		Example: c.Example, Statuses: exitStatuses(c),
	}
	c.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" {
			d.Flags = append(d.Flags, describeFlag(f))
		}
	})
	for _, child := range c.Commands() {
		if child.IsAvailableCommand() {
			d.Usage = d.Path + " COMMAND"
			d.Children = append(d.Children, describe(child))
		}
	}
	return d
}

func describeFlag(f *pflag.Flag) manual.Item {
	value, usage := pflag.UnquoteUsage(f)
	term := "--" + f.Name
	if f.Shorthand != "" {
		term = "-" + f.Shorthand + ", " + term
	}
	switch {
	case value != "" && f.NoOptDefVal != "":
		term += "[=" + strings.ToUpper(value) + "]"
	case value != "":
		term += " " + strings.ToUpper(value)
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return manual.Item{Term: term, Text: usage}
}

// specialStatuses lists the commands that do not just give 0 for done and 2
// for an error.
func specialStatuses() map[string][]manual.Item {
	attention := func(when string) []manual.Item { return []manual.Item{{Term: "1", Text: when}} }
	podsRemain := []manual.Item{{Term: "75", Text: "pods remain: try again"}}
	return map[string][]manual.Item{
		"hook-sync":                 append(attention("something needs attention"), podsRemain...),
		"hook-sync refresh":         {{Term: "0", Text: "the files are synced, whatever hooks or the API server then did"}},
		"hook-sync sync":            {{Term: "0", Text: "done, even with conflicts"}},
		"hook-sync run":             {{Term: "2", Text: "a hook failed, or another error"}},
		"hook-sync daemon":          {{Term: "0", Text: "stopped by a signal"}},
		"hook-sync status":          attention("with --check: a conflict, or a change still to make"),
		"hook-sync diff":            attention("a hook differs"),
		"hook-sync doctor":          attention("a check failed"),
		"hook-sync fleet":           attention("with --check: a node needs attention"),
		"hook-sync manifest verify": attention("the tree and its manifest disagree"),
		"hook-sync pods restart":    podsRemain,
		"hook-sync pods prune":      podsRemain,
		"hook-sync node drain":      podsRemain,
		"hook-sync node uncordon":   {{Term: "75", Text: "the API server is down: try again"}},
		"hook-sync kill-host-pods":  podsRemain,
	}
}

func exitStatuses(c *cobra.Command) []manual.Item {
	if c.HasParent() && c.HasSubCommands() {
		return nil
	}
	statuses := slices.Concat(specialStatuses()[c.CommandPath()], []manual.Item{{Term: "0", Text: "done"}, {Term: "2", Text: "error"}})
	slices.SortStableFunc(statuses, func(a, b manual.Item) int { return cmp.Compare(a.Term, b.Term) })
	return slices.CompactFunc(statuses, func(a, b manual.Item) bool { return a.Term == b.Term })
}
