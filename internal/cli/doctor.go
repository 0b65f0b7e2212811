package cli

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/doctor"
	"github.com/hook-sync/hook-sync/internal/report"
)

func (a *app) doctorCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "doctor",
		Short: "Check this node, and say what is wrong and how to fix it",
		Long: `Use this first when something does not work, and before an upgrade.

Check the hooks, the credential, the API server, the node's name, permissions,
version skew, the kubelet's serving certificate, a pending restart, failed hooks,
stale mounts and the rollout limit. It only reads, and ends within 10 s. A check
that cannot be made is skipped.

Exit status: 0 if no check fails, even with warnings; 1 if one fails; 2 error.`,
		Example: "  hook-sync doctor\n  hook-sync doctor --snap microk8s -o json",
		Args:    arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error {
			s, err := a.settings()
			if err != nil {
				return err
			}
			o := doctor.Options{
				Node: s.StatusNode(), NotAdopted: s.NotAdopted(), ConfigFile: s.ConfigFile, Cordon: s.Restart.Cordon,
				LiveSnapshot: s.LiveSnapshot, HasNoRestartHook: s.HasNoRestartHook, Abandoned: s.Abandoned(),
				RestartElsewhere: s.SnapAboutToRestart(), Command: a.command,
			}
			if packages, only := s.OtherPackages(); only {
				o.OnlyPackages = packages
			}
			checks := doctor.Run(c.Context(), o)
			for i := range checks {
				checks[i].Message = a.withFlags(checks[i].Message)
				for j, f := range checks[i].Findings {
					checks[i].Findings[j].Message, checks[i].Findings[j].Hint = a.withFlags(f.Message), a.withFlags(f.Hint)
				}
			}
			r := doctorReport{report.NewHeader(false), s.Machine().Detect().Name, checks}
			if err := context.Cause(c.Context()); err != nil {
				return err // A check that was cut short proves nothing.
			}
			failed := slices.ContainsFunc(r.Checks, func(c doctor.Check) bool { return c.Status == report.Fail })
			return a.printAndCheck(r, failed)
		},
	}
	a.hostPathToCheckFlag(c.Flags())
	a.hostRootFlag(c.Flags())
	return c
}

type doctorReport struct {
	report.Header
	// Distribution is empty if none was found.
	Distribution string         `json:"distribution"`
	Checks       []doctor.Check `json:"checks"`
}

func (r doctorReport) Text(page *report.Page) {
	const indent = "      "
	page.Line("Distribution: %s", cmp.Or(r.Distribution, "none found"))
	page.Gap()
	counts := map[report.Status]int{}
	for _, c := range r.Checks {
		counts[c.Status]++
		page.Line("%-5s %s", c.Status, c.ID)
		for _, f := range c.Findings {
			wrap(page, indent, f.Message)
			switch {
			case f.Command != "":
				wrap(page, indent+"  ", "hint: "+f.Hint+":")
				page.Line("%s    %s", indent, f.Command) // On one line, to be pasted.
			case f.Hint != "":
				wrap(page, indent+"  ", "hint: "+f.Hint)
			}
		}
	}
	page.Gap()
	page.Line("%s: %d ok, %d warn, %d fail, %d skip.", report.Count(len(r.Checks), "check"),
		counts[report.OK], counts[report.Warn], counts[report.Fail], counts[report.Skip])
}

// wordOrCommand keeps a command in one piece, so that it can be pasted.
var wordOrCommand = regexp.MustCompile(`\S*"hook-sync [^"]*"\S*|\S+`)

// wrap breaks text between words, to fit 80 columns.
func wrap(page *report.Page, indent, text string) {
	line := ""
	for _, word := range wordOrCommand.FindAllString(report.Safe(text), -1) {
		if line != "" && len(indent)+utf8.RuneCountInString(line+word) > 80 {
			page.Line("%s%s", indent, strings.TrimSuffix(line, " "))
			line = ""
		}
		line += word + " "
	}
	page.Line("%s%s", indent, strings.TrimSuffix(line, " "))
}
