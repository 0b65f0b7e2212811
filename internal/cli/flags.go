package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hint"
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

// hostPathToCheckFlag is --host-path for a command that restarts nothing.
func (a *app) hostPathToCheckFlag(f *pflag.FlagSet) {
	a.hostPathFlag(f)
	f.Lookup("host-path").Usage = "check the pods that mount `PATH` (repeatable)"
}

// hostRootFlag is not global. A command that merely ignored it would act on the container's files.
func (a *app) hostRootFlag(f *pflag.FlagSet) {
	f.StringVar(&a.flags.HostRoot, "host-root", "", "in a pod: first change root into `DIR`")
}

// enterHostRoot comes before anything reads a file. From then on, every path is the host's.
func (a *app) enterHostRoot(c *cobra.Command) error {
	if !c.Flags().Changed("host-root") {
		return nil
	}
	err := syscall.Chroot(a.flags.HostRoot)
	if err == nil {
		return os.Chdir("/")
	}
	advice := "give --host-root the folder on which the host's / is mounted"
	if errors.Is(err, syscall.EPERM) {
		advice = "run as root, with the capability SYS_CHROOT"
	}
	return hint.With(fmt.Errorf("cannot change root into %q: %w", a.flags.HostRoot, err), "%s", advice)
}

func dryRunFlag(c *cobra.Command, dryRun *bool) {
	c.Flags().BoolVar(dryRun, "dry-run", false, "report what would happen, and change nothing")
}

func (a *app) metricsFileFlag(c *cobra.Command) {
	c.Flags().StringVar(&a.flags.MetricsFile, "metrics-file", "", "keep Prometheus metrics in `FILE`")
}

func hookTimeoutFlag(c *cobra.Command, timeout *time.Duration) {
	c.Flags().Var((*positiveDuration)(timeout), "timeout", "kill any one hook that runs for `TIME`")
	c.Flags().Lookup("timeout").DefValue = report.Duration(hooks.DefaultTimeout) // The value stays 0, which means the default.
}

// commandTimeoutFlag is the --timeout of the commands that run no hook. See podSettings for its default.
func commandTimeoutFlag(c *cobra.Command, timeout *time.Duration) {
	c.Flags().DurationVar(timeout, "timeout", 0, "`TIME` for the whole command (default 90s)")
}

// positiveDuration is a flag's value.
type positiveDuration time.Duration

func (d *positiveDuration) String() string { return time.Duration(*d).String() }

func (*positiveDuration) Type() string { return "duration" }

func (d *positiveDuration) Set(s string) error {
	parsed, err := time.ParseDuration(s)
	if err != nil || parsed <= 0 {
		return errors.New("use a time above zero with its unit, such as 5s")
	}
	*d = positiveDuration(parsed)
	return nil
}

func (a *app) contextFlag(c *cobra.Command) {
	c.Flags().StringVar(&a.kubeContext, "context", "", "use the kubeconfig's context `NAME`")
}
