// Package compat_test checks that today's code keeps what the first release
// promised: its command line, its JSON and the files that it stored.
// The tests run the built binary, so they do not depend on any internal name.
//
// The expected results in testdata come from the released code, by record.sh.
package compat_test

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
	source = flag.String("source", "../..", "the source tree to test")
	record = flag.Bool("record", false, "write the expected results in testdata, from the tree in -source")

	// binary is built from the source tree.
	binary  string
	cluster *lab.Lab
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	cluster, err = lab.Start(context.Background(), lab.Options{})
	if err != nil {
		return err
	}
	defer cluster.Close()
	binary = filepath.Join(cluster.Dir, "bin", "hook-sync")
	if err := lab.Build(*source, binary); err != nil {
		return err
	}
	m.Run()
	return nil
}

// noteSources opens each folder that is under test. "go test" reuses a result
// until something that the test opened changes, and it cannot see the build.
var noteSources = stdsync.OnceFunc(func() {
	for _, dir := range []string{"cmd", "default-hooks", "hooks", "internal", "snap", "sync", "embed.go"} {
		_ = filepath.WalkDir(filepath.Join(*source, dir), func(string, fs.DirEntry, error) error { return nil })
	}
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
