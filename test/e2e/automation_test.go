//go:build automation

// These tests need promtool and ansible-playbook, so "make test-automation" runs them.

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestAutomationAlertRules(t *testing.T) {
	const rules = "../../packaging/prometheus/alerts"
	if out, err := exec.Command("promtool", "test", "rules", rules+"_test.yaml").CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, out)
	}
	// Another test checks that each metric that we write is in the manual.
	w := newWorld(t)
	manual := w.read("../../docs/reference/metrics.md")
	for _, metric := range regexp.MustCompile(`hook_sync_\w+`).FindAllString(w.read(rules+".yaml"), -1) {
		if !regexp.MustCompile("`" + metric + "[`{]").MatchString(manual) {
			t.Errorf("a rule uses %s, which is not a metric of ours", metric)
		}
	}
}

// play runs the playbook on the nodes, but for the task that installs the package.
// It returns what became of each node: changed, ok, failed, or untouched.
func play(nodes []hostPackage, flags ...string) string {
	w := nodes[0].world
	w.Helper()
	hosts := map[string]map[string][]string{}
	for i, n := range nodes {
		hosts[fmt.Sprint("node", i)] = map[string][]string{"hook_sync": {binary, "--root", n.root, "--package", n.pkg}}
	}
	inventory, err := json.Marshal(map[string]map[string]map[string]map[string][]string{"all": {"hosts": hosts}})
	w.check(err)
	home := w.TempDir()
	w.check(os.WriteFile(filepath.Join(home, "inventory.json"), inventory, 0o600))
	cmd := exec.CommandContext(w.Context(), "ansible-playbook", append([]string{
		"-i", filepath.Join(home, "inventory.json"), "--connection", "local", "--skip-tags", "package",
		"-e", `{"ansible_become": false, "ansible_python_interpreter": "/usr/bin/python3", "restart_retries": 1, "restart_delay": 0}`,
		"../../packaging/ansible/upgrade.yaml",
	}, flags...)...)
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8", "HOME=" + home, "ANSIBLE_REMOTE_TMP=" + home}, w.env...)
	out, err := cmd.CombinedOutput()
	w.Logf("ansible-playbook: %v\n%s", err, out)
	var results []string
	for i := range nodes {
		recap := regexp.MustCompile(fmt.Sprintf(`(?m)^node%d +: ok=\d+ +changed=(\d+) +unreachable=0 +failed=(\d+)`, i)).FindSubmatch(out)
		switch {
		case recap == nil:
			results = append(results, "untouched")
		case string(recap[2]) != "0":
			results = append(results, "failed")
		case string(recap[1]) != "0":
			results = append(results, "changed")
		default:
			results = append(results, "ok")
		}
	}
	return strings.Join(results, " ")
}

func TestAutomationPlaybook(t *testing.T) {
	var nodes []hostPackage
	for range 3 {
		n := worldIn(t, shared, fmt.Sprintf("w%d", worlds.Add(1))).hostPackage("agent")
		n.workload("DaemonSet", "cni", 1)
		n.awaitReady(1)
		n.write(n.shipped()+"/setup.d/10-x", "#!/bin/sh\n")
		n.run(0, "manifest", "generate", n.shipped(), "--host-path", n.data("current"))
		n.refreshTo("1")
		nodes = append(nodes, n)
	}
	upgrade := func(version string) {
		for _, n := range nodes {
			n.write(n.shipped()+"/setup.d/10-x", "#!/bin/sh\necho "+version+"\n")
			n.run(0, "manifest", "generate", n.shipped())
		}
	}
	want := func(results string, restarts []int, flags ...string) {
		t.Helper()
		if got := play(nodes, flags...); got != results {
			t.Fatalf("got %q, want %q", got, results)
		}
		for i, n := range nodes {
			if got := len(n.node.Removed()); got != restarts[i] {
				t.Fatalf("node%d has had %d restarts, want %d", i, got, restarts[i])
			}
		}
	}

	upgrade("2")
	before := nodes[0].files()
	want("changed changed changed", []int{0, 0, 0}, "--check")
	if nodes[0].files() != before {
		t.Fatal("check mode wrote something")
	}
	want("changed changed changed", []int{1, 1, 1})
	want("ok ok ok", []int{1, 1, 1})

	// The second node's pod does not come back, so the third is left alone.
	upgrade("3")
	nodes[1].breakReplacements()
	nodes[1].write(filepath.Join(nodes[1].root, "etc/agent/hook-sync.yaml"), "restart: {timeout: 10s}\n")
	want("changed failed untouched", []int{2, 2, 1})
}

func TestAutomationPlaybookAppliesEdits(t *testing.T) {
	var nodes []hostPackage
	for range 3 {
		n := worldIn(t, shared, fmt.Sprintf("w%d", worlds.Add(1))).hostPackage("agent")
		n.unpack("1")
		n.refreshTo("1")
		nodes = append(nodes, n)
	}
	first, last, folder := nodes[0], nodes[2], t.TempDir()
	const hook = "setup.d/10-x"
	export := func(text string) {
		first.write(first.installed(hook), text)
		first.run(0, "--package", "agent", "resolve", hook, "--keep")
		first.run(0, "--package", "agent", "edits", "export", folder)
	}
	// want plays in check mode first, which must say the same and write nothing.
	want := func(results, text string, flags ...string) {
		t.Helper()
		flags = append(flags, "-e", "edits="+folder)
		before := last.files()
		if got := play(nodes, append(flags, "--check")...); got != results || last.files() != before {
			t.Fatalf("check mode gave %q, want %q; the files went from\n%sto\n%s", got, results, before, last.files())
		}
		if got := play(nodes, flags...); got != results || last.read(last.installed(hook)) != text {
			t.Fatalf("got %q, want %q; the hook is %q", got, results, last.read(last.installed(hook)))
		}
	}

	export("#!/bin/sh\necho ours\n")
	want("ok changed changed", "#!/bin/sh\necho ours\n")
	want("ok ok ok", "#!/bin/sh\necho ours\n")

	// An upgrade conflicts everywhere, and is resolved on one node.
	for _, n := range nodes {
		n.unpack("2")
		n.refreshTo("2")
	}
	want("failed untouched untouched", "#!/bin/sh\necho ours\n")
	export("#!/bin/sh\necho ours 2\n")
	want("ok changed changed", "#!/bin/sh\necho ours 2\n")

	last.write(last.installed(hook), "local")
	want("ok ok failed", "local", "--tags", "edits")
	want("ok ok changed", "#!/bin/sh\necho ours 2\n", "--tags", "edits", "-e", "force_edits=true")
}
