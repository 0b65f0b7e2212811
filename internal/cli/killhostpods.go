package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/pods"
)

const killHostPods = "kill-host-pods"

func (a *app) killHostPodsCommand() *cobra.Command {
	var o pods.KillHostOptions
	c := &cobra.Command{
		Use:   killHostPods + " [flags] [-- KUBECTL_ARGS]",
		Short: "Delete pods as MicroK8s's script of that name does",
		Long: `Use this where a script already calls MicroK8s's kill-host-pods.py. In a new
script, use "pods restart".

Delete this node's running pods, as MicroK8s's kill-host-pods.py does. A link
to hook-sync named kill-host-pods or kill-host-pods.py runs this command.

Of the arguments of "kubectl get pod" it takes -A, -n, -l and --field-selector,
and refuses any other. With neither -A nor -n, it covers kubectl's namespace.

Exit status: 0 done; 2 error; 75 pods remain or the API server is down.`,
		Example: `  hook-sync kill-host-pods --with-snap-data-mounts --with-owner -- -A
  hook-sync kill-host-pods -- -n kube-system -l k8s-app=calico-node`,
		Args: parseKubectlArgs,
	}
	f := c.Flags()
	f.BoolVar(&o.WithSnapDataMounts, "with-snap-data-mounts", false, "only pods that mount a host path")
	f.BoolVar(&o.WithOwner, "with-owner", false, "only pods that have an owner")
	f.BoolVarP(&o.AllNamespaces, "all-namespaces", "A", false, "pods in every namespace")
	a.hostPathFlag(f)
	addPodFlags(c, &o.Options)
	a.runPods(c, &o.Options, "delete", func(ctx context.Context, s *agent.Node) (*pods.Result, error) {
		return pods.KillHost(ctx, s.PodNode(), o)
	})
	return c
}

// parseKubectlArgs sets c's own flags from the arguments after "--".
func parseKubectlArgs(c *cobra.Command, args []string) error {
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	kubectl.SetOutput(io.Discard)
	for _, name := range []string{"all-namespaces", "namespace", "selector", "field-selector"} {
		kubectl.AddFlag(c.Flags().Lookup(name))
	}
	err := kubectl.Parse(args)
	if errors.Is(err, pflag.ErrHelp) { // Passed on, it would have cobra print help and succeed.
		err = errors.New("unknown flag: --help")
	} else if err == nil && kubectl.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", kubectl.Arg(0))
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot use the kubectl arguments %q: %w", strings.Join(args, " "), err),
			"pick pods with -A, -n, -l and --field-selector")
	}
	return nil
}

// rootOrKillHostPods returns root, or kill-host-pods alone if we were called by that name.
func (a *app) rootOrKillHostPods(root *cobra.Command) *cobra.Command {
	if strings.TrimSuffix(filepath.Base(os.Args[0]), ".py") != killHostPods {
		return root
	}
	c := a.killHostPodsCommand()
	c.SilenceErrors, c.SilenceUsage, c.CompletionOptions.DisableDefaultCmd = true, true, true
	c.SetFlagErrorFunc(usageError)
	c.PreRun = a.warnOfIgnoredFlags
	c.Flags().AddFlagSet(root.PersistentFlags())
	return c
}
