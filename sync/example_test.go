package sync_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync"
)

// A package installs its hooks, the operator edits one, the next release
// changes both, and the hooks of an event run.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	installed := filepath.Join(dir, "hooks")

	release := func(version string) {
		shipped := filepath.Join(dir, version)
		writeHook(shipped, "start.d/10-network", "network "+version)
		writeHook(shipped, "start.d/20-storage", "storage "+version)

		tree, err := hooks.Open(shipped)
		check(err)
		defer tree.Close()
		plan, err := sync.Run(ctx, sync.Options{Shipped: tree, Hooks: installed, State: filepath.Join(dir, "state"), Revision: version})
		check(err)
		for _, item := range plan.Items {
			fmt.Println(version, item.Action, item.Path)
		}
	}
	release("1.0")
	writeHook(installed, "start.d/20-storage", "my storage")
	release("1.1")

	entries, err := hooks.List(installed, "start")
	check(err)
	runner := hooks.Runner{Dir: installed, Stdout: os.Stdout}
	for _, entry := range entries {
		if entry.Skip == "" {
			check(runner.Run(ctx, entry.Path))
		}
	}
	// Output:
	// 1.0 install start.d/10-network
	// 1.0 install start.d/20-storage
	// 1.1 update start.d/10-network
	// 1.1 conflict start.d/20-storage
	// network 1.1
	// my storage
}

func writeHook(dir, name, says string) {
	file := filepath.Join(dir, name)
	check(os.MkdirAll(filepath.Dir(file), 0o755))
	check(os.WriteFile(file, []byte("#!/bin/sh\necho "+says+"\n"), 0o755))
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
