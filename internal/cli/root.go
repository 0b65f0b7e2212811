package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/hint"
)

func (a *app) rootCommand() *cobra.Command {
	root := parent("hook-sync", "Update the hooks that no one edited, then restart pods that use old files")
	root.Long = `After a snap or a package is upgraded, hook-sync updates the hooks that you have
not edited, and restarts the pods on this node that still use the old files.`
	root.Example = `  hook-sync status                  # see which hooks differ from the package's
  hook-sync refresh --dry-run       # see what an upgrade would change
  hook-sync --snap microk8s doctor  # check a MicroK8s node`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(flagError)
	root.PersistentPreRunE = func(c *cobra.Command, args []string) error {
		if err := a.enterHostRoot(c); err != nil {
			return err
		}
		a.warnOfIgnoredFlags(c, args)
		a.notePreview(c)
		return nil
	}
	a.addGlobalFlags(root)
	a.addVersionFlag(root)

	addGroup(root, "Apply an upgrade on this node:", a.refreshCommand(), a.syncCommand(), a.runCommand(), a.daemonCommand())
	addGroup(root, "Review and keep your edits:", a.statusCommand(), a.diffCommand(), a.resolveCommand(), a.historyCommand(), a.undoCommand(), a.editsCommand())
	addGroup(root, "Restart or remove this node's pods:", a.podsCommand(), a.nodeCommand(), a.killHostPodsCommand(), a.handBackCommand())
	addGroup(root, "Upgrade many nodes:", a.rolloutCommand(), a.fleetCommand())
	addGroup(root, "Find out what is wrong:", a.doctorCommand())
	addGroup(root, "Ship hooks in your own package:", a.manifestCommand())
	root.AddCommand(a.versionCommand(), a.docsCommand(), a.checkHealthCommand(), a.checkReadyCommand())
	a.root = root
	return a.rootOrKillHostPods(root)
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, c := range commands {
		c.GroupID = title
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
			return unknownCommand(c, args[0])
		},
	}
	c.AddCommand(children...)
	// Its examples are the first of each command that it holds.
	for _, child := range children {
		example, _, _ := strings.Cut(child.Example, "\n")
		c.Example = strings.Trim(c.Example+"\n"+example, "\n")
	}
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

// commandName returns the words that choose c, such as "pods restart".
func commandName(c *cobra.Command) string { return strings.TrimPrefix(c.CommandPath(), "hook-sync ") }

// unknownCommand suggests the command that word may stand for. That is one of
// c's own if possible, and otherwise any other, as "pods restart" for "restart".
func unknownCommand(c *cobra.Command, word string) error {
	commands := slices.Concat(commandsBelow(c), commandsBelow(c.Root()))
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = command.Name()
	}
	i := slices.Index(names, hint.Similar(word, names))
	if i < 0 {
		return usageError(c, fmt.Errorf("unknown command %q", word))
	}
	return usageError(c, fmt.Errorf("unknown command %q; did you mean %q?", word, commandName(commands[i])))
}

// commandsBelow lists the visible commands below c, with c's own first.
func commandsBelow(c *cobra.Command) []*cobra.Command {
	var own, deeper []*cobra.Command
	for _, child := range c.Commands() {
		if child.IsAvailableCommand() {
			own, deeper = append(own, child), append(deeper, commandsBelow(child)...)
		}
	}
	return append(own, deeper...)
}

// flagError explains a flag that cannot be parsed. In "restart --stale" the
// mistake is the command, although it is the flag that the parser rejects.
func flagError(c *cobra.Command, err error) error {
	if c.HasSubCommands() && c.Flags().NArg() > 0 {
		return unknownCommand(c, c.Flags().Arg(0))
	}
	return usageError(c, err)
}
