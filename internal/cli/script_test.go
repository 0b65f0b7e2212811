package cli

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hook-sync/hook-sync/test/script"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"hook-sync": func() { os.Exit(Main()) }, "measured": measured})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata/script",
		Setup: script.SetUp,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": script.Exits, "ship": script.Ship, "json": isJSON, "remember": remember, "unchanged": unchanged, "await": await,
		},
		// Only root can give a file to another user.
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Geteuid() == 0, nil
		},
		RequireExplicitExec: true,
	})
}

// json PATH ACTION... checks that stdout is one report with these hook actions.
func isJSON(ts *testscript.TestScript, _ bool, args []string) {
	var document struct {
		Schema int
		Hooks  []struct{ Path, Action, Reason string }
	}
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &document))
	var got []string
	for _, hook := range document.Hooks {
		if got = append(got, hook.Path, hook.Action); hook.Reason == "" {
			ts.Fatalf("%s has no reason", hook.Path)
		}
	}
	if document.Schema != 1 || strings.Join(got, " ") != strings.Join(args, " ") {
		ts.Fatalf("schema %d, hooks %q", document.Schema, got)
	}
}

// stamps changes whenever anything below dir is written, renamed or removed.
func stamps(dir string) string {
	var all strings.Builder
	_ = filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&all, file, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
	return all.String()
}

func nodeStamps(ts *testscript.TestScript) string {
	return stamps(ts.MkAbs("etc")) + stamps(ts.MkAbs("var"))
}

// remember notes the node's files, and unchanged checks that none was touched since.
func remember(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(os.WriteFile(ts.MkAbs("remembered"), []byte(nodeStamps(ts)), 0o644))
}

func unchanged(ts *testscript.TestScript, _ bool, _ []string) {
	if before, now := ts.ReadFile("remembered"), nodeStamps(ts); before != now {
		ts.Fatalf("the node changed from\n%s\nto\n%s", before, now)
	}
}

// await FILE TEXT waits for a background command to put TEXT into FILE.
func await(ts *testscript.TestScript, _ bool, args []string) {
	if !eventually(func() bool {
		data, _ := os.ReadFile(ts.MkAbs(args[0]))
		return strings.Contains(string(data), args[1])
	}) {
		ts.Fatalf("%s never held %q", args[0], args[1])
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); <-time.After(2 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}
