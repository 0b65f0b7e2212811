package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
)

// A command that we suggest has to work when it is pasted. So it has the name
// and the flags of this one, and it is left out if it would be refused.

// command returns a command to suggest, for the same folders, cluster, node and
// host paths as this one. It leaves out the flags that have no effect on that command.
func (a *app) command(args ...string) string {
	used := globalFlagsOf(args[0])
	// A rollout command needs no folders, and an admin's credentials in place of ours.
	if len(used) == 0 && len(args) > 1 && args[0] != "rollout" {
		used = globalFlagsOf(args[0] + " " + args[1])
	}
	flags := append(a.flags.Folders(a.process), "--kubeconfig", a.flags.Kubeconfig, "--node", a.flags.Node)
	for _, path := range a.flags.HostPaths {
		flags = append(flags, "--host-path", path)
	}
	words := []string{a.process.Command()}
	if a.flags.HostRoot != "" && slices.Contains([]string{"daemon", "pods", "doctor"}, args[0]) {
		words = append(words, "--host-root", report.ShellWord(a.flags.HostRoot))
	}
	for pair := range slices.Chunk(flags, 2) {
		flag, value := pair[0], pair[1]
		isGiven := value != "" || flag == "--host-path" // --host-path "" asks for the empty list.
		if isGiven && slices.Contains(used, strings.TrimPrefix(flag, "--")) {
			words = append(words, flag, report.ShellWord(value))
		}
	}
	for _, arg := range args {
		words = append(words, report.ShellWord(arg))
	}
	if a.preview && !onlyReads(args) {
		words = append(words, "--dry-run")
	}
	return strings.Join(words, " ")
}

// onlyReads reports whether the command with these words never changes anything.
func onlyReads(args []string) bool {
	return slices.ContainsFunc([]string{"status ", "diff ", "history ", "doctor ", "fleet ", "pods stale ", "rollout status ", "manifest verify ", "--help "},
		func(command string) bool { return strings.HasPrefix(strings.Join(args, " ")+" ", command) })
}

// notePreview finds out whether the command only looks at a version that is not
// installed. What we suggest then must not change the node: with the same --defaults,
// it would put the new version's hooks on a node that still has the old one.
func (a *app) notePreview(c *cobra.Command) {
	dryRun, _ := c.Flags().GetBool("dry-run")
	if !dryRun && !onlyReads(strings.Fields(commandName(c))) || !slices.Contains(globalFlagsOf(commandName(c)), "defaults") {
		return
	}
	s, _ := a.settings() // The command itself reports bad settings.
	a.preview = a.packageFile != "" || s != nil && s.ShowsAnotherVersion(c.Context())
}

// adminFlags returns the given flags that choose a cluster, to put after a suggested
// rollout or kubectl command. Without them, it could act on another cluster.
func adminFlags(c *cobra.Command) (flags string) {
	for _, name := range []string{"kubeconfig", "context"} {
		if value, _ := c.Flags().GetString(name); value != "" {
			flags += " --" + name + " " + report.ShellWord(value)
		}
	}
	return flags
}

// quotedCommand matches the start of a command in a message, unless flags follow already.
var quotedCommand = regexp.MustCompile(`"hook-sync (--help|[a-z][a-z-]*( [a-z]+)?)`)

// withFlags gives our name and flags to each command in double quotes. The packages that
// write hints and warnings do not know how we were called.
func (a *app) withFlags(message string) string {
	return quotedCommand.ReplaceAllStringFunc(message, func(start string) string {
		return `"` + a.command(strings.Fields(start)[1:]...)
	})
}

func (a *app) allWithFlags(messages []string) {
	for i := range messages {
		messages[i] = a.withFlags(messages[i])
	}
}

// hookArgument keeps a hook's name from being taken for a flag.
func hookArgument(name string) string {
	if strings.HasPrefix(name, "-") {
		return "./" + name
	}
	return name
}
