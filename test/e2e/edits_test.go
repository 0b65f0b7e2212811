package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/test/lab"
)

// sysctlRelease builds a deb of the package "agent", whose 20-sysctl ends with more.
func (w *world) sysctlRelease(version, more string) string {
	w.Helper()
	tree, file := w.TempDir(), w.TempDir()+"/agent.deb"
	w.write(tree+"/usr/share/agent/default-hooks/reconcile.d/20-sysctl", "#!/bin/sh\nwatches=8192\ninstances=128\nforward=1\n"+more)
	w.write(tree+"/usr/share/agent/default-hooks/reconcile.d/30-network", "#!/bin/sh\n# "+version+"\n")
	w.write(tree+"/DEBIAN/control", "Package: agent\nVersion: "+version+"\nArchitecture: all\nMaintainer: test\nDescription: test\n")
	w.tool("dpkg-deb", "--root-owner-group", "--build", tree, file)
	return w.read(file)
}

// shell runs a script as an operator would on the world's node. Its dpkg unpacks a
// package below the root, and refreshes as that package's script would.
func (w *world) shell(repository, script string) string {
	w.Helper()
	const dpkg = `dpkg() { dpkg-deb -x "$2" .; hook-sync --package agent refresh --revision "$(dpkg-deb -f "$2" Version)"; }`
	script = strings.NewReplacer("/etc/NAME", w.root+"/etc/agent", "NAME", "agent").Replace(script)
	cmd := exec.CommandContext(w.Context(), "sh", "-ec", "umask 022; "+dpkg+"\n"+script)
	cmd.Dir, cmd.Env = w.root, append([]string{
		"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin", "HOME=" + w.root, "HOOK_SYNC_ROOT=" + w.root, "REPO=" + repository,
		"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.com", fmt.Sprintf("%s=%d", lab.SlowdownVariable, w.slowdown),
	}, w.env...)
	out, err := cmd.CombinedOutput()
	if w.Logf("%s:\n%s%s", w.name, script, out); err != nil {
		w.Fatal(err)
	}
	return string(out)
}

func TestTheGuideToEditsInGit(t *testing.T) {
	l := ownLab(t, lab.Options{NoControllers: true})
	var nodes []*world
	for i := range 3 {
		nodes = append(nodes, worldIn(t, l, fmt.Sprint("worker-", i+1)).hostPackage("agent").world)
	}
	admin := &world{T: t, name: "admin", root: t.TempDir(), slowdown: neverGivesUp, env: []string{"KUBECONFIG=" + l.AdminKubeconfig}}
	repository := t.TempDir()
	admin.shell(repository, `git init --bare "$REPO"`)
	first, second := admin.sysctlRelease("1.0.0", ""), admin.sysctlRelease("2.0.0", "ipv6=1\n")
	for _, n := range nodes {
		n.write(n.root+"/agent_1.0.0_all.deb", first)
		n.write(n.root+"/agent_2.0.0_all.deb", second)
		n.shell(repository, "dpkg -i agent_1.0.0_all.deb")
	}
	// On one node, git checks files out as on Windows.
	nodes[1].shell(repository, "git config --global core.autocrlf true")

	machines := map[string][]*world{"On one node": nodes[:1], "On every node": nodes, "Where kubectl works for you as an admin": {admin}}
	var said strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(?:# (.*?)\n)?(.*?)```").FindAllStringSubmatch(admin.read("../../docs/how-to/keep-edits-in-git.md"), -1) {
		if machines[block[1]] == nil {
			t.Fatalf("the guide does not say where to run\n%s", block[2])
		}
		for _, machine := range machines[block[1]] {
			said.WriteString(machine.shell(repository, block[2]))
		}
	}
	if want := `(?s)20-sysctl +conflict.*Dry run.*worker-1, worker-2, worker-3 +agent .* 2.0.0 +\w{12} +ok\n`; !regexp.MustCompile(want).MatchString(said.String()) {
		t.Errorf("the commands did not say %s", want)
	}
	for _, n := range nodes {
		hook := n.hostPackage("agent").installed
		network, err := os.Stat(hook("reconcile.d/30-network"))
		n.check(err)
		if n.read(hook("reconcile.d/20-sysctl")) != "#!/bin/sh\nwatches=524288\ninstances=128\nforward=1\nipv6=1\n" || network.Mode()&0o111 != 0 ||
			n.read(hook("reconcile.d/30-network")) != "#!/bin/sh\n# 2.0.0\n" || n.read(hook("reconcile.d/50-site")) != "#!/bin/sh\necho site\n" {
			t.Errorf("%s has\n%s", n.name, n.files())
		}
		if strings.Contains(n.nodeObject().String(), "524288") {
			t.Errorf("%s has published the text of an edit", n.name)
		}
	}

	// A node that drifts is the only one that fleet names.
	nodes[2].shell(repository, "rm /etc/NAME/hooks/reconcile.d/50-site; hook-sync --package NAME refresh")
	table := admin.shell(repository, "hook-sync fleet --check --edits site-edits && exit 9; [ $? = 1 ]")
	if !regexp.MustCompile(`\nworker-3 .* edits differ from the folder\nworker-1, worker-2 .* ok\n`).MatchString(table) {
		t.Error("fleet did not single out worker-3")
	}
}
