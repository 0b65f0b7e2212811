package e2e_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// The commands that need no cluster are pasted by a test of package cli.
func TestSuggestedPodCommandsWorkWhenPasted(t *testing.T) {
	w := newWorld(t)
	agent := w.hostPackage("agent")
	agent.unpack("1")
	agent.refreshTo("1")
	// Each suggestion has to carry these, since the pasting shell has no variable of ours.
	flags := []string{"--root", w.root, "--package", "agent", "--kubeconfig", w.lab.AdminKubeconfig, "--node", w.name}
	paste := func(start string, args ...string) {
		t.Helper()
		asked := w.command(append(flags, args...)...).start()
		asked.wait()
		found := regexp.MustCompile(`(?m)(hook-sync --root ` + regexp.QuoteMeta(w.root) + ` .* ` + start + `.*)$`).FindStringSubmatch(asked.stdout.String())
		if found == nil {
			asked.fatalf("it suggests no %s", start)
		}
		shell := exec.Command("sh", "-c", found[1])
		shell.Env = []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}
		if out, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", found[1], err, out)
		}
	}

	w.pod("first", mounting("/opt/agent"))
	agent.refreshTo("2", "--kubeconfig", "/nonexistent")
	paste("pods restart", "status")
	w.wantLeft(w.name)

	w.pod("guarded", mounting("/opt/agent"))
	w.budget("keep", "guarded")
	agent.refreshTo("3")
	paste("pods restart", "doctor")
	w.wantLeft(w.name)

	paste("node uncordon", "node", "drain")
	w.wantCordon(false)
}
