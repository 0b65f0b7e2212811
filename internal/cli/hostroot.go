package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hook-sync/hook-sync/internal/hint"
)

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

func (a *app) checkReadyCommand() *cobra.Command {
	c := &cobra.Command{
		Use:    "check-ready",
		Hidden: true,
		Short:  "Tell the kubelet whether the daemon watches the mounts",
		Long: `Say why the daemon cannot check the mounts. This is the DaemonSet's readiness
probe, and it opens no connection.

Exit status: 0 ready; 2 not ready.`,
		Example: "  hook-sync check-ready --host-root /host",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			s, err := a.settings()
			if err != nil {
				return err
			}
			return s.CheckReady(c.Context())
		},
	}
	a.hostRootFlag(c.Flags())
	return c
}
