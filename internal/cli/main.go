// Package cli is the command line. It parses flags, calls the other packages and
// prints their results. It holds no rules of its own.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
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
