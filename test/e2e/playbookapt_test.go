//go:build automation

package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The real apt and dpkg work on a scratch root, with a repository in a folder.
func TestAutomationPlaybookUpgradesToAReleaseThatAptHasNotHeardOf(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) {
		t.Helper()
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL=C.UTF-8", "HOME=" + dir, "ANSIBLE_REMOTE_TMP=" + dir, "APT_CONFIG=" + dir + "/apt.conf"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, out)
		}
	}
	publish := func(version string) {
		t.Helper()
		control := "Package: agent\nVersion: " + version + "\nArchitecture: all\nMaintainer: none\nDescription: agent\n"
		write("build/DEBIAN/control", control)
		write("build/version", version)
		write("repository/Packages", "")
		run("dpkg-deb", "--build", dir+"/build", dir+"/repository/agent.deb")
		deb, err := os.ReadFile(dir + "/repository/agent.deb")
		if err != nil {
			t.Fatal(err)
		}
		write("repository/Packages", fmt.Sprintf("%sFilename: ./agent.deb\nSize: %d\nSHA256: %x\n", control, len(deb), sha256.Sum256(deb)))
	}
	for _, folder := range strings.Fields("etc/apt/apt.conf.d etc/apt/preferences.d var/lib/apt/lists/partial var/cache/apt/archives/partial var/log/apt") {
		if err := os.MkdirAll(filepath.Join(dir, "root", folder), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	write("root/var/lib/dpkg/status", "")
	write("root/etc/apt/sources.list", "deb [trusted=yes] copy:"+dir+"/repository ./\n")
	write("apt.conf", strings.ReplaceAll(`Dir "ROOT"; Dir::State::status "ROOT/var/lib/dpkg/status"; APT::Sandbox::User "root";
DPkg::Options { "--root=ROOT"; "--log=ROOT/dpkg.log"; "--force-not-root"; };
`, "ROOT", dir+"/root"))

	publish("1")
	run("touch", "--date", "yesterday", dir+"/repository/Packages") // apt tells a new list by its time, in whole seconds.
	run("apt-get", "update")
	run("apt-get", "install", "agent")
	publish("2")
	run("ansible-playbook", "-i", "node,", "--connection", "local", "--tags", "package", "-e",
		`{"package": "agent", "ansible_become": false, "ansible_python_interpreter": "/usr/bin/python3"}`, "../../packaging/ansible/upgrade.yaml")
	if got, err := os.ReadFile(dir + "/root/version"); string(got) != "2" {
		t.Errorf("version %q is installed (%v), want 2", got, err)
	}
}
