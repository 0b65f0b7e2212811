package compat_test

import (
	"errors"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hook-sync/hook-sync/test/lab"
	"github.com/hook-sync/hook-sync/test/script"
)

// A line that starts with [record] runs only when testdata is made, with the released code.
func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/script")
}

// These are recorded from the second release. They set a rollout policy, which holds
// for the whole cluster, so they end before the others begin.
func TestScriptsOfTheSecondRelease(t *testing.T) {
	t.Cleanup(func() {
		must(t, cluster.Do(background, http.MethodDelete, "/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout", nil, nil))
	})
	runScripts(t, "testdata/second-release")
}

func runScripts(t *testing.T, dir string) {
	noteSources()
	tree, err := filepath.Abs(*source)
	must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv(lab.SlowdownVariable, "60")
			env.Setenv("BINARY", binary)
			env.Setenv("SOURCE", tree)
			env.Values[nodeKey{}] = &node{}
			return script.SetUp(env)
		},
		Condition: func(name string) (bool, error) {
			if name != "record" {
				return false, errors.New("unknown condition")
			}
			return *record, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": script.Exits, "ship": script.Ship, "await": await,
			"report": report, "save": save, "restore": restore,
			"node": addNode, "pod": addPod, "api": callAPI, "apply": apply, "annotation": annotation,
			"removed": removed, "kill-at-eviction": killAtEviction,
		},
		RequireExplicitExec: true,
	})
}

// await COMMAND... runs a command until it succeeds.
func await(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(lab.Eventually(background, func() error { return ts.Exec(args[0], args[1:]...) }))
}
