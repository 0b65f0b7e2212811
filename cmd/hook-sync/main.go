// Command hook-sync updates the hook scripts that an operator has not changed,
// and restarts the pods on this node that still use the files from before a refresh.
package main

import (
	"os"

	"github.com/hook-sync/hook-sync/internal/cli"
)

func main() { os.Exit(cli.Main()) }
