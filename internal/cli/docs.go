package cli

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

	"github.com/hook-sync/hook-sync/internal/cli/manual"
)

// overview stands in for the README where only the man pages are installed.
const overview = `A hook is a script in a folder EVENT.d. It has three copies: shipped (in the
package), recorded (the shipped copy as of the last sync) and installed (what
runs). A hook that equals its recorded copy is updated; an edited one is kept.
Start with "hook-sync status", or "hook-sync refresh --dry-run".

By default the shipped hooks, installed hooks, state and config are in:

  On a host                           In a snap
  /usr/share/hook-sync/default-hooks  $SNAP/default-hooks
  /etc/hook-sync/hooks                $SNAP_COMMON/hooks
  /var/lib/hook-sync                  $SNAP_COMMON/hook-sync
  /etc/hook-sync/config.yaml          $SNAP_COMMON/hook-sync.yaml

Flags override HOOK_SYNC_* variables, which override the config file.`

// docsCommand writes the reference from the commands themselves, so that help,
// man pages and docs/reference/commands.md cannot disagree.
func (a *app) docsCommand() *cobra.Command {
	var date string
	man := &cobra.Command{
		Use: "man DIR", Short: "Write the man pages into DIR", Args: arguments(1, 1),
		RunE: func(c *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			root := describe(c.Root())
			root.Description += "\n\n" + overview
			for name, page := range manual.ManPages(root, thisVersion().Version, date) {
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
	d := manual.Command{Path: c.CommandPath(), Usage: c.UseLine(), Summary: c.Short, Example: c.Example}
	d.Description, d.ExitStatus, _ = strings.Cut(cmp.Or(c.Long, c.Short+"."), "\n\nExit status: ")
	c.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" {
			d.Flags = append(d.Flags, describeFlag(f))
		}
	})
	for _, child := range c.Commands() {
		// cobra's "completion" has a page of help for each shell; docs/how-to/install.md is shorter.
		if child.IsAvailableCommand() && child.Name() != "completion" {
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
