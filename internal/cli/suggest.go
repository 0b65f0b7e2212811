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
// host paths as this one.
func (a *app) command(args ...string) string {
	a.rootLock.Lock()
	defer a.rootLock.Unlock()
	words := []string{a.process.Command()}
	if target, _, _ := a.root.Find(args); isAboutThisNode(target) {
		for _, given := range a.flags.Arguments(a.process) {
			if f := target.Flag(given.Flag); f != nil && !f.Hidden {
				words = append(words, "--"+given.Flag, report.ShellWord(given.Value))
			}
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

// isAboutThisNode reports whether c has a use for this node's folders or credentials. The
// commands for a whole cluster need an admin's credentials in place of ours.
func isAboutThisNode(c *cobra.Command) bool {
	group, _, _ := strings.Cut(commandName(c), " ")
	return !slices.Contains([]string{"hook-sync", "rollout", "fleet", "manifest"}, group)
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
	if !dryRun && !onlyReads(strings.Fields(commandName(c))) || !isAboutThisNode(c) {
		return
	}
	s, _ := a.settings() // The command itself reports bad settings.
	a.preview = a.packageFile != "" || s != nil && s.ShowsAnotherVersion(c.Context())
}

// adminCommand returns a rollout command to suggest, with the given flags that choose
// a cluster at its end. Without them, it could act on another cluster.
func (a *app) adminCommand(arguments string) string {
	command := a.process.Command() + " " + arguments
	if a.flags.Kubeconfig != "" {
		command += " --kubeconfig " + report.ShellWord(a.flags.Kubeconfig)
	}
	if a.kubeContext != "" {
		command += " --context " + report.ShellWord(a.kubeContext)
	}
	return command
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
