package agent

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/pods"
)

func TestADryRunFollowsARestartHookOrSaysWhyItCannot(t *testing.T) {
	shipped, err := os.ReadFile("../../default-hooks/reconcile.d/10-pods-restart")
	if err != nil {
		t.Fatal(err)
	}
	const call = `"$HOOK_SYNC" pods restart --if-pending`
	for script, want := range map[string]string{
		string(shipped): `[] ""`,
		call + ` --host-path /a --host-path='/b c'`:          `["/a" "/b c"] ""`,
		`hook-sync --host-path /a pods restart --if-pending`: `["/a"] ""`,
		call + " -n shop --timeout 1m || true":               `[] "shop"`,
		call + ` --host-path "$DIR"`:                         "known only when it runs",
		call + ` --host-path /opt/*`:                         "known only when it runs",
		call + " --node other":                               "unknown flag: --node",
		call + "\n" + call:                                   "exactly one",
		"HOOK_SYNC_HOST_PATH=/a " + call:                     "changes a variable",
		"unset HOOK_SYNC_CONFIG\n" + call:                    "changes a variable",
		". /etc/default/agent\n" + call:                      "another script",
		"hook-sync pods restart":                             "--if-pending",
		"sh -c 'hook-sync pods restart --if-pending'":        "exactly one",
		"kill-host-pods.py -- -A":                            "exactly one",
		`os.system("hook-sync pods restart")`:                "not a shell script",
	} {
		parsed, err := parseRestartCall([]byte(script), pods.RestartOptions{})
		got := fmt.Sprintf("%q %q", parsed.hostPaths, parsed.options.Namespace)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}
