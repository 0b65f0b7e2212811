package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
)

// Completions ignore errors: a shell has nowhere to show them.

func (a *app) completeHooks(c *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	if s, err := a.settings(); err == nil {
		if plan, err := s.PlanSync(c.Context(), nil); err == nil {
			for _, item := range plan.Items {
				names = append(names, item.Path)
			}
		}
	}
	return offer(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), prefix)
}

func (a *app) completeEvents(_ *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	if s, err := a.settings(); err == nil && len(given) == 0 {
		names = eventsIn(s.Hooks)
	}
	return offer(names, prefix)
}

// eventsIn lists the events that have a folder among the hooks.
func eventsIn(hooks string) (names []string) {
	entries, _ := os.ReadDir(hooks + "/")
	for _, entry := range entries {
		if event, ok := strings.CutSuffix(entry.Name(), ".d"); ok {
			names = append(names, event)
		}
	}
	return names
}

func (a *app) completeIDs(c *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var ids []cobra.Completion
	if entries, err := a.history(c.Context(), ""); err == nil && len(given) == 0 {
		for _, e := range entries {
			if id := fmt.Sprint(e.ID); strings.HasPrefix(id, prefix) {
				ids = append(ids, cobra.CompletionWithDesc(id, report.Safe(fmt.Sprintf("%s of %s", e.Command, report.Count(len(e.Hooks), "hook")))))
			}
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// offer leaves out the names that a shell would take for more than a word.
func offer(names []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, prefix) || report.ShellWord(name) != name
	}), cobra.ShellCompDirectiveNoFileComp
}

func completeFolders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}
