package compat_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Each flag is written as a user would type it, with a value if it takes one.
// A shorthand comes first, as in "-o,--output json".
var (
	globalFlags = []string{
		"--config /a", "--defaults /a", "--hooks /a", "--host-path /a", "--kubeconfig /a", "--node a",
		"-o,--output json", "--revision 1", "--root /a", "--snap a", "--state /a", "-h,--help",
	}
	serverFlags = []string{"--dry-run", "--dry-run=client", "--dry-run=server", "--timeout 1m"}
	podFlags    = append([]string{
		"--concurrency 1", "--field-selector a=b", "--grace-period 1", "-n,--namespace a", "-l,--selector a=b",
	}, serverFlags...)

	releasedCommands = map[string][]string{
		"check-health":          nil,
		"completion bash":       {"--no-descriptions"},
		"completion fish":       {"--no-descriptions"},
		"completion powershell": {"--no-descriptions"},
		"completion zsh":        {"--no-descriptions"},
		"daemon":                {"--dry-run", "--every 1s", "--metrics-file /a", "--timeout 1m"},
		"diff":                  nil,
		"docs man":              {"--date 2026-01-01"},
		"docs markdown":         nil,
		"doctor":                nil,
		"fleet":                 {"--check", "--context a", "-l,--selector a=b"},
		"history":               nil,
		"kill-host-pods":        append([]string{"-A,--all-namespaces", "--with-owner", "--with-snap-data-mounts"}, podFlags...),
		"manifest generate":     {"--dry-run", "--git", "--previous /a", "--version 1"},
		"manifest verify":       nil,
		"node drain":            append([]string{"--delete-emptydir-data", "--disable-eviction", "--force"}, podFlags...),
		"node uncordon":         append([]string{"--force"}, serverFlags...),
		"pods prune":            append([]string{"--all-nodes", "--older-than 1h", "--phase Failed"}, podFlags...),
		"pods restart":          append([]string{"--cordon", "--disable-eviction", "--if-pending"}, podFlags...),
		"refresh":               {"--dry-run", "--metrics-file /a", "--timeout 1m"},
		"resolve":               {"--dry-run", "--edit", "--keep", "--merge", "--take-default"},
		"run":                   {"--dry-run", "--timeout 1m", "-v,--verbose"},
		"status":                {"--all", "--check"},
		"sync":                  {"--dry-run", "--merge"},
		"undo":                  {"--dry-run"},
		"version":               nil,
	}
)

// The flags are parsed before the help is shown, so --help tries them without
// running the command. That also works for a flag which the help leaves out.
func TestEveryReleasedCommandTakesItsFlags(t *testing.T) {
	t.Parallel()
	noteSources()
	for command, ownFlags := range releasedCommands {
		help := func(args ...string) (string, error) {
			cmd := exec.Command(binary, slices.Concat(strings.Fields(command), []string{"--help"}, args)...)
			cmd.Env = []string{"HOOK_SYNC_ROOT=" + t.TempDir()}
			out, err := cmd.CombinedOutput()
			return string(out), err
		}
		// An unknown command would show the help of its parent.
		out, err := help(slices.Concat(spellings(slices.Concat(globalFlags, ownFlags))...)...)
		if err != nil || !strings.Contains(out, "Usage:\n  hook-sync "+command) {
			t.Errorf("%q is no command, or refuses one of its flags:\n%s", command, out)
		}
		if command == "refresh" { // One command shows which global flags take a value.
			ownFlags = slices.Concat(globalFlags, ownFlags)
		}
		for _, args := range spellings(ownFlags) {
			_, err := help(args[0])
			if got, want := err != nil, len(args) > 1; got != want {
				t.Errorf("%s %s needs a value: %t, want %t", command, args[0], got, want)
			}
		}
	}
}

// spellings returns the arguments for each name of each flag.
func spellings(flags []string) [][]string {
	var all [][]string
	for _, flag := range flags {
		names, value, _ := strings.Cut(flag, " ")
		for name := range strings.SplitSeq(names, ",") {
			all = append(all, strings.Fields(name+" "+value))
		}
	}
	return all
}
