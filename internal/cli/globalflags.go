package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hook-sync/hook-sync/internal/report"
)

// Every command accepts every global flag, because scripts pass the same flags to
// several commands. A flag that has no effect on a command is left out of that
// command's help, and gets a warning when it is typed.

func (a *app) addGlobalFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.flags.Root, "root", "", "put `DIR` before every default path")
	f.StringVar(&a.flags.Snap, "snap", "", "manage the hooks of the snap `NAME`")
	f.StringVar(&a.flags.Package, "package", "", "manage the hooks of the deb or rpm package `NAME`")
	f.StringVar(&a.flags.Defaults, "defaults", "", "`DIR` of the shipped hooks")
	f.StringVar(&a.flags.Hooks, "hooks", "", "`DIR` of the installed hooks")
	f.StringVar(&a.flags.State, "state", "", "`DIR` of the record and the history")
	f.StringVar(&a.flags.Config, "config", "", "the config `FILE`")
	f.StringVar(&a.flags.Revision, "revision", "", "the `VERSION` of the package that is now installed")
	f.StringVar(&a.flags.Kubeconfig, "kubeconfig", "", "credentials `FILE` for the API server")
	f.StringVar(&a.flags.Node, "node", "", "this node's `NAME`")
	f.StringArrayVar(&a.flags.HostPaths, "host-path", nil, "restart pods that mount `PATH` (repeatable)")
	a.format = report.Text
	f.VarP(&a.format, "output", "o", "text, json or yaml")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// The global flags, by purpose. Each list ends with a space, so that they can be joined.
const (
	// configFlags choose the config file, and where the kubelet's files are looked for.
	configFlags  = "root snap package config "
	folderFlags  = configFlags + "defaults hooks state "
	clusterFlags = "kubeconfig node "
	allFlags     = folderFlags + clusterFlags + "revision host-path output "
)

// globalFlagsOf returns the global flags that have an effect on a command, such
// as "pods restart". That includes a flag which the command passes on to its
// hooks, or to a command that it suggests.
func globalFlagsOf(command string) []string {
	var names string
	switch command {
	case "refresh", "daemon", "run", "status":
		names = allFlags
	case "sync", "resolve", "undo":
		names = folderFlags + "revision output"
	case "edits apply":
		names = folderFlags + clusterFlags + "revision output"
	case "diff", "history", "edits export":
		names = folderFlags + "output"
	case "check-health":
		names = folderFlags + "revision"
	case "doctor", "pods restart", killHostPods:
		names = folderFlags + clusterFlags + "host-path output"
	case "check-ready":
		names = "root state config"
	case "pods stale":
		names = folderFlags + clusterFlags + "output"
	case "pods prune", "node drain", "node uncordon":
		names = configFlags + clusterFlags + "output"
	case "fleet":
		names = "kubeconfig package revision output"
	case "rollout status", "rollout pause", "rollout resume", "rollout release":
		names = "kubeconfig output"
	case "hand-back":
		names = "root output"
	case "manifest generate":
		names = "host-path output"
	case "rollout init", "manifest verify", "version":
		names = "output"
	}
	return strings.Fields(names)
}

// commandName returns the words that choose c, such as "pods restart".
func commandName(c *cobra.Command) string { return strings.TrimPrefix(c.CommandPath(), "hook-sync ") }

// hideUnusedFlags gives c and each command below it a hidden copy of the global
// flags that it does not use. The copy takes the place of the inherited flag.
// It returns the flags that have an effect on c or on a command below it.
func hideUnusedFlags(c *cobra.Command, global *pflag.FlagSet) []string {
	used := globalFlagsOf(commandName(c))
	for _, child := range c.Commands() {
		used = append(used, hideUnusedFlags(child, global)...)
	}
	global.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(used, f.Name) {
			hidden := *f
			hidden.Hidden = true
			c.Flags().AddFlag(&hidden)
		}
	})
	return used
}

// warnOfIgnoredFlags warns of each hidden flag that was typed. It is silent inside
// a hook, which may run every few seconds.
func (a *app) warnOfIgnoredFlags(c *cobra.Command, _ []string) {
	if a.process.InHook() || c.HasSubCommands() {
		return
	}
	c.Flags().Visit(func(f *pflag.Flag) {
		if f.Hidden {
			a.say("warning: --%s has no effect on %q", f.Name, commandName(c))
		}
	})
}
