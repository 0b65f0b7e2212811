package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
)

// packageVersion is set by the linker in a packaged build, which may come from
// a source archive and so have no version in its build info.
var packageVersion string

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Long: `Use this when you report a problem. "hook-sync --version" does the same.

Print the version: the package's, or else the one that Go recorded from the
module or the git checkout. A build with neither is "(devel)".

Exit status: 0 done; 2 error.`,
		Example: "  hook-sync version -o json",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return a.print(thisVersion()) },
	}
}

// addVersionFlag makes "--version" another way to write "version".
func (a *app) addVersionFlag(root *cobra.Command) {
	wanted := root.Flags().Bool("version", false, "print the version")
	otherwise := root.RunE
	root.RunE = func(c *cobra.Command, args []string) error {
		if *wanted && len(args) == 0 {
			return a.print(thisVersion())
		}
		return otherwise(c, args)
	}
}

type versionReport struct {
	report.Header
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisVersion() versionReport {
	r := versionReport{Header: report.NewHeader(false), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	r.Version = cmp.Or(packageVersion, info.Main.Version, "(devel)")
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			r.Commit = setting.Value
		}
	}
	return r
}

func (r versionReport) Text(page *report.Page) {
	page.Line("hook-sync %s (%s, %s)", r.Version, r.Go, r.Platform)
}
