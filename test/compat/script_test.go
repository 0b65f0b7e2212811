package compat_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hook-sync/hook-sync/test/lab"
)

// A script's machine is the host layout below $WORK, with its hooks in $H and
// its state in $S. Every file that starts with "#!" is executable. A line that
// starts with [record] runs only when testdata is made, with the released code.
func TestScripts(t *testing.T) {
	t.Parallel()
	noteSources()
	tree, err := filepath.Abs(*source)
	must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv(lab.SlowdownVariable, "60")
			env.Setenv("BINARY", binary)
			env.Setenv("SOURCE", tree)
			env.Setenv("HOOK_SYNC_ROOT", env.WorkDir)
			env.Setenv("H", env.WorkDir+"/etc/hook-sync/hooks")
			env.Setenv("S", env.WorkDir+"/var/lib/hook-sync")
			env.Values[nodeKey{}] = &node{}
			return makeScriptsExecutable(env.WorkDir)
		},
		Condition: func(name string) (bool, error) {
			if name != "record" {
				return false, errors.New("unknown condition")
			}
			return *record, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "ship": ship, "await": await,
			"report": report, "save": save, "restore": restore,
			"node": addNode, "pod": addPod, "api": callAPI, "annotation": annotation,
			"removed": removed, "kill-at-eviction": killAtEviction,
		},
		RequireExplicitExec: true,
	})
}

func makeScriptsExecutable(dir string) error {
	return filepath.WalkDir(dir, func(file string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(file); strings.HasPrefix(string(data), "#!") {
			return os.Chmod(file, 0o755)
		}
		return err
	})
}

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// ship DIR makes DIR the package's default hooks.
func ship(ts *testscript.TestScript, _ bool, args []string) {
	to := ts.MkAbs("usr/share/hook-sync/default-hooks")
	ts.Check(os.RemoveAll(to))
	ts.Check(os.CopyFS(to, os.DirFS(ts.MkAbs(args[0]))))
}

// await COMMAND... runs a command until it succeeds.
func await(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(lab.Eventually(background, func() error { return ts.Exec(args[0], args[1:]...) }))
}
