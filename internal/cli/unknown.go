package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
)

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

// unknownEvent says that there is no such event, and suggests one. It returns ""
// for an event that has a folder, or that hook-sync runs itself.
func unknownEvent(s *agent.Node, event string) string {
	known := append(eventsIn(s.Hooks), events.Reconcile, events.PostRefresh)
	if slices.Contains(known, event) {
		return ""
	}
	if similar := hint.Similar(event, known); similar != "" {
		return fmt.Sprintf("there is no event %q in %s; did you mean %q?", event, s.Hooks, similar)
	}
	return fmt.Sprintf("there is no event %q in %s, so no hook is run", event, s.Hooks)
}
