package cli

import (
	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/status"
)

func (a *app) checkHealthCommand() *cobra.Command {
	c := &cobra.Command{
		Use:    "check-health",
		Hidden: true,
		Short:  "Tell snapd how the snap is doing",
		Long: `Set the snap's health from its conflicts and its restart. This is for a snap's
check-health hook.

Exit status: 0 always, so that it cannot fail a refresh of the snap.`,
		Example: "  hook-sync check-health",
		Args:    arguments(0, 0),
		Run: func(c *cobra.Command, _ []string) {
			s, err := a.unattendedSettings()
			if err == nil {
				err = status.CheckHealth(c.Context(), s.StatusNode())
			}
			if err != nil {
				a.printError("warning", err)
			}
		},
	}
	a.revisionFlag(c.Flags())
	return c
}
