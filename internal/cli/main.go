// Package cli is the command line. It parses flags, calls the other packages and
// prints their results. It holds no rules of its own.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	stdsync "sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// exitStatus is an outcome that the report has already explained.
type exitStatus int

const (
	exitAttention exitStatus = 1
	exitError     exitStatus = 2
	exitTryAgain  exitStatus = 75 // EX_TEMPFAIL
)

func (exitStatus) Error() string { return "see the report" }

// Main runs the command in os.Args, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A reader that goes away must not kill us between two steps. Unlike
	// signal.Ignore, this is not inherited by hooks.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go endAfterSIGTERM()
	executable, _ := os.Executable()
	a := &app{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		process: config.Process{Environ: os.Environ(), Executable: executable},
	}
	root := a.rootCommand()
	root.SetArgs(os.Args[1:])
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.printError("error", err)
	return int(exitError)
}

// endAfterSIGTERM ends the process if it has not stopped well after a SIGTERM. It
// may be blocked for ever, in a write to a pipe that no one reads.
func endAfterSIGTERM() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	<-signals
	<-time.After(20 * time.Second)
	os.Exit(int(exitError))
}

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

// unattendedSettings resolves the layout for the commands that go on with a bad config.
func (a *app) unattendedSettings() (*agent.Node, error) {
	s, err := config.Resolve(a.flags, a.process)
	if err != nil {
		return nil, err
	}
	s.Unattended = true
	return &agent.Node{Settings: s}, nil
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

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.say("warning: %s", warning)
	}
}

// waiting says who holds a lock that we wait for.
func (a *app) waiting(holder string) { a.say("waiting for %s", holder) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
