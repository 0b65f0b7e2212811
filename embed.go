// Package hooksync holds the hooks that hook-sync ships. The Go API is in the
// packages hooks and sync.
package hooksync

import (
	"embed"
	"io/fs"
)

//go:embed default-hooks
var files embed.FS

// DefaultHooks returns the shipped tree, for hooks.Load.
func DefaultHooks() fs.FS {
	tree, err := fs.Sub(files, "default-hooks")
	if err != nil {
		panic(err) // only for an invalid name
	}
	return tree
}
