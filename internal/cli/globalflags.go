package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hook-sync/hook-sync/internal/report"
)

// addGlobalFlags adds -o, and the flags that say where things are. Like their variables,
// those are the same for every command, and each command reads the ones that it needs.
func (a *app) addGlobalFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.flags.Root, "root", "", "put `DIR` before every default path")
	f.StringVar(&a.flags.Snap, "snap", "", "manage the hooks of the snap `NAME`")
	f.StringVar(&a.flags.Package, "package", "", "manage the hooks of the deb or rpm package `NAME`")
	f.StringVar(&a.flags.Defaults, "defaults", "", "`DIR` of the shipped hooks")
	f.StringVar(&a.flags.Hooks, "hooks", "", "`DIR` of the installed hooks")
	f.StringVar(&a.flags.State, "state", "", "`DIR` of the record and the history")
	f.StringVar(&a.flags.Config, "config", "", "the config `FILE`")
	f.StringVar(&a.flags.Kubeconfig, "kubeconfig", "", "credentials `FILE` for the API server")
	f.StringVar(&a.flags.Node, "node", "", "this node's `NAME`")
	a.format = report.Text
	f.VarP(&a.format, "output", "o", "text, json or yaml")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))

	// These two say what to do, so only a command that obeys them shows them, as its own.
	// The manual promises that the other commands accept them, with a warning.
	a.revisionFlag(f)
	a.hostPathFlag(f)
	f.Lookup("revision").Hidden, f.Lookup("host-path").Hidden = true, true
}

// warnOfIgnoredFlags warns of each hidden flag that was typed. It is silent inside
// a hook, which may run every few seconds.
func (a *app) warnOfIgnoredFlags(c *cobra.Command, _ []string) {
	c.Flags().Visit(func(f *pflag.Flag) {
		if f.Hidden && !a.process.InHook() {
			a.say("warning: --%s has no effect on %q", f.Name, commandName(c))
		}
	})
}

func (a *app) revisionFlag(f *pflag.FlagSet) {
	f.StringVar(&a.flags.Revision, "revision", "", "the `VERSION` of the package that is now installed")
}

func (a *app) hostPathFlag(f *pflag.FlagSet) {
	f.StringArrayVar(&a.flags.HostPaths, "host-path", nil, "restart pods that mount `PATH` (repeatable)")
}
