// Package script has what the testscript suites of the command line and of
// compatibility share.
package script

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// SetUp makes a script's machine the host layout below $WORK, with its hooks in $H
// and its state in $S. Every file that starts with "#!" becomes executable.
func SetUp(env *testscript.Env) error {
	env.Setenv("HOOK_SYNC_ROOT", env.WorkDir)
	env.Setenv("H", env.WorkDir+"/etc/hook-sync/hooks")
	env.Setenv("S", env.WorkDir+"/var/lib/hook-sync")
	return filepath.WalkDir(env.WorkDir, func(file string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(file); strings.HasPrefix(string(data), "#!") {
			return os.Chmod(file, 0o755)
		}
		return err
	})
}

// Exits is "exits STATUS COMMAND...". The command must end with that status.
func Exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// Ship is "ship DIR". It makes DIR the package's default hooks.
func Ship(ts *testscript.TestScript, _ bool, args []string) {
	to := ts.MkAbs("usr/share/hook-sync/default-hooks")
	ts.Check(os.RemoveAll(to))
	ts.Check(os.CopyFS(to, os.DirFS(ts.MkAbs(args[0]))))
}
