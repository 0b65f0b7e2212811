// Command bench measures hook-sync beside the tools that it replaces, and exits
// 1 if a target is missed. docs/explanation/benchmark.md gives the method.
//
//	bench BINARY [files|pods|idle|mounts|rollout|overwrites|fleet]...
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
)

// bench is one run, in a scratch folder.
type bench struct {
	ctx    context.Context
	binary string
	dir    string
	// targets are the rows of the closing table.
	targets []string
	missed  bool
}

func main() { os.Exit(run()) }

func run() (status int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer func() {
		// A step that fails voids the run, so check panics and this reports it.
		if failure := recover(); failure != nil {
			fmt.Fprintln(os.Stderr, "bench:", failure)
			status = 2
		}
	}()
	b := &bench{ctx: ctx, binary: must(filepath.Abs(os.Args[1])), dir: must(os.MkdirTemp("", "hook-sync-bench"))}
	defer os.RemoveAll(b.dir)

	if file := os.Getenv(targetsVariable); file != "" { // This is the second run that the part "mounts" needs.
		b.mountsOnOwnHost()
		check(os.WriteFile(file, []byte(strings.Join(b.targets, "\n")), 0o644))
		return 0
	}
	fmt.Printf("The stripped binary has %.1f MB.\n\n", float64(must(os.Stat(b.binary)).Size())/1e6)
	for _, part := range []struct {
		name string
		run  func()
	}{{"files", b.files}, {"pods", b.pods}, {"idle", b.idle}, {"mounts", b.mounts}, {"rollout", b.rollout}, {"overwrites", b.overwrites}, {"fleet", b.fleet}} {
		if len(os.Args) == 2 || slices.Contains(os.Args[2:], part.name) {
			part.run()
		}
	}
	table("work\ttarget\tmeasured\t", b.targets)
	if b.missed {
		return 1
	}
	return 0
}

func (b *bench) target(work string, met bool, target, format string, args ...any) {
	b.missed = b.missed || !met
	b.targets = append(b.targets, fmt.Sprintf("%s\t%s\t%s\t%s", work, target, fmt.Sprintf(format, args...), map[bool]string{true: "met", false: "MISSED"}[met]))
}

func table(heading string, rows []string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range append([]string{heading}, rows...) {
		fmt.Fprintln(w, row)
	}
	check(w.Flush())
	fmt.Println()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
