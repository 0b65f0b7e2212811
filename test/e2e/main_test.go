// Package e2e_test runs the built binary against a real API server.
package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	stdsync "sync"
	"testing"

	"github.com/hook-sync/hook-sync/test/lab"
)

var (
	binary string
	// shared is the lab of every test that needs no settings of its own.
	shared *lab.Lab
)

const (
	tokenNode   = "token-node"
	nodeToken   = "token-of-a-node"
	pluginNode  = "plugin-node"
	pluginToken = "token-from-a-plugin"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores.
	_ = flag.Set("test.parallel", "6")
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if shared, err = lab.Start(context.Background(), lab.Options{Tokens: map[string]string{nodeToken: tokenNode, pluginToken: pluginNode}}); err != nil {
		return err
	}
	defer shared.Close()
	binary = filepath.Join(shared.Dir, "hook-sync")
	if err := lab.Build("../..", binary); err != nil {
		return err
	}
	m.Run()
	return nil
}

// noteSources opens each folder that the binary is built from. "go test" reuses
// a result until something that the test opened changes, and it cannot see the build.
var noteSources = stdsync.OnceFunc(func() {
	for _, dir := range []string{"cmd", "default-hooks", "hooks", "internal", "sync"} {
		_ = filepath.WalkDir("../../"+dir, func(string, fs.DirEntry, error) error { return nil })
	}
})

// ownLab starts a lab for one test, which must not be parallel.
func ownLab(t *testing.T, options lab.Options) *lab.Lab {
	t.Helper()
	l, err := lab.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}
