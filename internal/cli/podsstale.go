package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

func (a *app) staleCommand() *cobra.Command {
	var o pods.Options
	var check bool
	c := &cobra.Command{
		Use:   "stale",
		Short: "Show which of this node's pods hold a stale mount",
		Long: `Use this when a pod misbehaves after an upgrade, to see if it needs a restart.

Compare what each running container has mounted with what its hostPath names
now. A mount is stale after a link has moved, or a file, socket or folder has
been replaced. Where there is doubt, it is unknown. This changes nothing.

The text lists the stale and unknown mounts. With -o json, all are listed.

Exit status: 0 done; 1 with --check, if a mount is stale or none can be seen;
2 error; 75 the API server is down.`,
		Example: "  hook-sync pods stale\n  hook-sync pods stale --check -n kube-system -o json",
		Args:    arguments(0, 0),
	}
	f := c.Flags()
	f.BoolVar(&check, "check", false, "exit 1 if a mount is stale, or none is seen")
	commandTimeoutFlag(c, &o.Timeout)
	addSelectorFlags(c, &o)
	c.RunE = func(c *cobra.Command, _ []string) error {
		s, err := a.podSettings(c, &o)
		if err != nil {
			return err
		}
		found, err := pods.InspectMounts(c.Context(), s.PodNode(), o)
		if errors.Is(err, pods.ErrTryAgain) {
			a.printError("not done", err)
			return exitTryAgain
		} else if err != nil {
			return err
		}
		needsAttention := len(mounts.With(mounts.Stale, found.Mounts)) > 0 || found.Blind != ""
		return a.printAndCheck(staleReport{found, a.restartStaleCommand(o), s.SnapAboutToRestart()}, check && needsAttention)
	}
	return c
}

// restartStaleCommand spells out the restart of the pods that the same selectors cover.
func (a *app) restartStaleCommand(o pods.Options) string {
	args := []string{"pods", "restart", "--stale"}
	for _, selector := range [][]string{{"-n", o.Namespace}, {"-l", o.Labels}, {"--field-selector", o.Fields}} {
		if selector[1] != "" {
			args = append(args, selector...)
		}
	}
	return a.command(args...)
}

type staleReport struct {
	*pods.MountReport
	restartCommand string
	// elsewhere is set if a snap is about to restart the pods itself.
	elsewhere error
}

func (r staleReport) Text(page *report.Page) {
	stale, unknown := mounts.With(mounts.Stale, r.Mounts), mounts.With(mounts.Unknown, r.Mounts)
	var rows [][]string
	for _, f := range slices.Concat(stale, unknown) {
		// Several containers of a pod often mount the same path.
		row := []string{f.Pod(), f.HostPath, string(f.Status), f.Reason}
		if !slices.ContainsFunc(rows, func(other []string) bool { return slices.Equal(other, row) }) {
			rows = append(rows, row)
		}
	}
	page.Table([]string{"POD", "MOUNT", "STATUS", "REASON"}, rows)
	page.Gap()

	count, all := len(mounts.Pods(stale)), report.Count(r.PodCount, "pod")
	verb, pronoun := "hold", "them"
	if count == 1 {
		verb, pronoun = "holds", "it"
	}
	switch {
	case r.Blind != "":
		page.Line("No mount could be checked, because %s.", r.Blind)
	case count == 0 && len(unknown) > 0:
		page.Line("Of %s, none is known to hold a stale mount. %s could not be checked.", all, report.Count(len(unknown), "mount"))
	case count == 0:
		page.Line("Of %s, none holds a stale mount.", all)
	case r.elsewhere != nil:
		page.Line("%d of %s %s a stale mount. Look again in a minute: %v.", count, all, verb, r.elsewhere)
	case len(r.Manual) == 0:
		page.Line("%d of %s %s a stale mount. Restart %s: %s", count, all, verb, pronoun, r.restartCommand)
	case len(r.Manual) < count:
		page.Line("%d of %s %s a stale mount. Restart %d of them: %s", count, all, verb, count-len(r.Manual), r.restartCommand)
	default:
		page.Line("%d of %s %s a stale mount.", count, all, verb)
	}
	for _, o := range r.Manual {
		page.Line("hook-sync does not restart %s/%s: %s", o.Namespace, o.Name, o.Reason)
	}
}
