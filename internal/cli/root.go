package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// The groups of the help page.
const (
	groupHooks    = "hooks"
	groupPods     = "pods"
	groupDiagnose = "diagnose"
	groupPackage  = "package"
)

func (a *app) rootCommand() *cobra.Command {
	root := parent("hook-sync", "Update the hooks that no one edited, then restart this node's stale pods")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)
	a.addGlobalFlags(root)

	addGroup(root, groupHooks, "Hooks:",
		a.refreshCommand(), a.syncCommand(), a.statusCommand(), a.diffCommand(), a.resolveCommand(),
		a.historyCommand(), a.undoCommand(), a.runCommand(), a.daemonCommand())

	addGroup(root, groupPods, "Pods and the node:", a.podsCommand(), a.nodeCommand(), a.rolloutCommand(), a.killHostPodsCommand())

	addGroup(root, groupDiagnose, "Checks:", a.doctorCommand(), a.fleetCommand())

	addGroup(root, groupPackage, "For packagers:", a.manifestCommand())
	root.AddCommand(a.versionCommand(), a.docsCommand(), a.checkHealthCommand())

	return a.rootOrKillHostPods(root)
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.flags.Root, "root", "", "put `DIR` before every default path")
	f.StringVar(&a.flags.Snap, "snap", "", "look after the snap `NAME` from outside it")
	f.StringVar(&a.flags.Package, "package", "", "look after the deb or rpm package `NAME`")
	f.StringVar(&a.flags.Defaults, "defaults", "", "`DIR` of the shipped hooks")
	f.StringVar(&a.flags.Hooks, "hooks", "", "`DIR` of the installed hooks")
	f.StringVar(&a.flags.State, "state", "", "`DIR` of the record and the history")
	f.StringVar(&a.flags.Config, "config", "", "the config `FILE`")
	f.StringVar(&a.flags.Revision, "revision", "", "the package's revision or `VERSION`")
	f.StringVar(&a.flags.Kubeconfig, "kubeconfig", "", "credentials `FILE` for the API server")
	f.StringVar(&a.flags.Node, "node", "", "this node's `NAME`")
	f.StringArrayVar(&a.flags.HostPaths, "host-path", nil, "restart pods that mount `PATH` (repeatable)")
	a.format = report.Text
	f.VarP(&a.format, "output", "o", "text, json or yaml")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func dryRunFlag(c *cobra.Command, dryRun *bool) {
	c.Flags().BoolVar(dryRun, "dry-run", false, "report what would happen, and change nothing")
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, c := range commands {
		c.GroupID = id
	}
	root.AddCommand(commands...)
}

// parent returns a command that only holds others. Unlike cobra's default, a
// misspelt subcommand is an error.
func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs,
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) == 0 {
				return c.Help()
			}
			var names []string
			for _, child := range c.Commands() {
				if child.IsAvailableCommand() {
					names = append(names, child.Name())
				}
			}
			return usageError(c, fmt.Errorf("unknown command %q; did you mean %q?", args[0], strings.Join(hint.Nearest(args[0], names, 1), "")))
		},
	}
	c.AddCommand(children...)
	return c
}

func usageError(c *cobra.Command, err error) error {
	return hint.With(err, "see %q", c.CommandPath()+" --help")
}

// arguments accepts from least to most arguments; most may be -1 for any number.
func arguments(least, most int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(c, fmt.Errorf("an argument is missing: %s", c.UseLine()))
		case most >= 0 && len(args) > most:
			return usageError(c, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}
