package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/report"
)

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
