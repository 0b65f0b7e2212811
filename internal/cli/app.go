package cli

import (
	"fmt"
	"io"
	"os"
	stdsync "sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// app is what every command shares: the streams and the global flags.
type app struct {
	stdin, stdout, stderr *os.File
	process               config.Process
	flags                 config.Flags
	format                report.Format
	// packageFile is the value of --from.
	packageFile string
	// kubeContext is the value of --context.
	kubeContext string
	// preview is set if the command shows a version that is not installed. See notePreview.
	preview bool

	// root is the tree of commands. cobra changes it even in a look-up, and the daemon
	// and doctor suggest commands from several goroutines.
	root     *cobra.Command
	rootLock stdsync.Mutex
}

// settings resolves the layout, and refuses a bad config.
func (a *app) settings() (*agent.Node, error) {
	s, err := config.Resolve(a.flags, a.process)
	if err != nil {
		return nil, err
	}
	return &agent.Node{Settings: s}, s.ConfigErr
}

// print writes the command's one report.
func (a *app) print(r report.Report) error { return report.Write(a.stdout, a.format, r) }

// printAndCheck writes the report, and ends the command with status 1 if it needs attention.
func (a *app) printAndCheck(r report.Report, needsAttention bool) error {
	if err := a.print(r); err != nil || !needsAttention {
		return err
	}
	return exitAttention
}

const messagePrefix = "hook-sync: "

// say writes one line to stderr.
func (a *app) say(format string, args ...any) {
	_, _ = io.WriteString(a.stderr, messagePrefix+report.Safe(a.withFlags(fmt.Sprintf(format, args...)))+"\n")
}

// printError writes an error or a warning to stderr, then its hint.
func (a *app) printError(level string, err error) {
	a.say("%s: %v", level, err)
	if h := hint.Of(err); h != "" {
		a.say("hint: %s", h)
	}
}

// waiting says who holds a lock that we wait for.
func (a *app) waiting(holder string) { a.say("waiting for %s", holder) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// unattendedSettings resolves the layout for the commands that go on with a bad config.
func (a *app) unattendedSettings() (*agent.Node, error) {
	s, err := config.Resolve(a.flags, a.process)
	if err != nil {
		return nil, err
	}
	s.Unattended = true
	return &agent.Node{Settings: s}, nil
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.say("warning: %s", warning)
	}
}
