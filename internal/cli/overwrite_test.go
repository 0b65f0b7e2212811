package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// microK8s is a stand-in snap with two revisions, whose configure hook
// overwrites the installed hooks. It is at revision 1.
type microK8s struct {
	host
	revision string
}

func newMicroK8s(t *testing.T) *microK8s {
	t.Parallel()
	m := &microK8s{host: newHost(t)}
	configure, err := os.ReadFile("../../test/packaging/guest/overwrite")
	m.must(err)
	// A real failure needs bad luck. This makes every overlap with a transaction one.
	configure = bytes.Replace(configure, []byte("set -eu\n"), []byte("set -eu\ntest ! -e \"$SNAP_COMMON/hooks/.hook-sync-staging\"\n"), 1)
	for _, revision := range []string{"1", "2"} {
		mount := "snap/microk8s/" + revision
		m.write(mount+"/meta/hooks/configure", string(configure))
		m.write(mount+"/scripts/run-lifecycle-hooks.py", "")
		for _, name := range []string{"10-pods-restart", "edited", "disabled", "deleted", "plain"} {
			m.write(mount+"/default-hooks/reconcile.d/"+name, fmt.Sprintf("#!/bin/sh\n# %s\n\necho %s\n", name, revision))
		}
		m.must(os.MkdirAll(m.path("var/snap/microk8s/"+revision), 0o755))
	}
	m.moveTo("1")
	m.must(m.configure("0").Run())
	m.run("--snap", "microk8s", "sync")
	return m
}

func (m *microK8s) moveTo(revision string) {
	m.revision = revision
	for _, current := range []string{m.path("snap/microk8s/current"), m.path("var/snap/microk8s/current")} {
		_ = os.Remove(current)
		m.must(os.Symlink(revision, current))
	}
}

func (m *microK8s) configure(otherWork string) *exec.Cmd {
	mount := m.path("snap/microk8s/" + m.revision)
	cmd := m.program(mount + "/meta/hooks/configure")
	cmd.Env = append(cmd.Env, "SNAP="+mount, "SNAP_DATA="+m.path("var/snap/microk8s/"+m.revision), "SNAP_COMMON="+m.path("var/snap/microk8s/common"), "OTHER_WORK="+otherWork)
	return cmd
}

func (m *microK8s) hook(name string) string {
	return m.path("var/snap/microk8s/common/hooks/reconcile.d/" + name)
}

const myEdit = "#!/bin/sh\nmy edit\n# edited\n\necho 1\n"

func (m *microK8s) operate() {
	m.must(os.WriteFile(m.hook("edited"), []byte(myEdit), 0o755))
	m.must(os.Chmod(m.hook("disabled"), 0o660))
	m.must(os.Remove(m.hook("deleted")))
	m.must(os.WriteFile(m.hook("added"), []byte("added"), 0o755))
}

// isOperated reports whether the operator's changes are in place, and the other
// hooks are the current revision's.
func (m *microK8s) isOperated() bool {
	edited, _ := os.ReadFile(m.hook("edited"))
	plain, _ := os.ReadFile(m.hook("plain"))
	disabled, err := os.Stat(m.hook("disabled"))
	names, _ := filepath.Glob(m.hook("*"))
	_, deletedErr := os.Stat(m.hook("deleted"))
	return string(edited) == myEdit && strings.HasSuffix(string(plain), m.revision+"\n") &&
		err == nil && disabled.Mode()&0o111 == 0 && deletedErr != nil && len(names) == 5
}

// daemon starts the daemon, and returns a function that stops it and returns
// the different lines of its log.
func (m *microK8s) daemon(every string) (stop func() string) {
	var log bytes.Buffer
	cmd := m.command("--snap", "microk8s", "daemon", "--every", every)
	cmd.Stderr = &log
	m.must(cmd.Start())
	stop = func() string {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		lines := slices.Collect(strings.Lines(log.String()))
		slices.Sort(lines)
		return strings.Join(slices.Compact(lines), "")
	}
	m.Cleanup(func() { stop() })
	return stop
}

func (m *microK8s) stateHas(text string) func() bool {
	return func() bool {
		state, _ := os.ReadFile(m.path("var/snap/microk8s/common/hook-sync/state.json"))
		return strings.Contains(string(state), text)
	}
}

// The pass never comes, so all of this is the work of the watcher.
func TestDaemonRestoresEditsThroughASetARefreshAndARevert(t *testing.T) {
	m := newMicroK8s(t)
	stop := m.daemon("1h")
	if !eventually(func() bool {
		_, err := os.Stat(m.path("var/snap/microk8s/common/hook-sync/revision.json"))
		return err == nil
	}) {
		t.Fatal("the daemon did not start")
	}
	m.operate()
	if !eventually(m.stateHas("reconcile.d/added")) {
		t.Fatalf("the edits were not recorded: %s", stop())
	}
	for _, revision := range []string{"1", "2", "1"} {
		m.moveTo(revision)
		m.must(m.configure("0.5").Run())
		if !eventually(m.isOperated) {
			t.Fatalf("revision %s: the edits are not back: %s", revision, stop())
		}
	}
	if log := stop(); !strings.Contains(log, "remove reconcile.d/deleted: deleted here; restored after") {
		t.Errorf("the log: %s", log)
	}
	m.run("--snap", "microk8s", "status", "--check")
}

func TestSyncWaitsForConfigureAndThenRestores(t *testing.T) {
	m := newMicroK8s(t)
	m.operate()
	m.run("--snap", "microk8s", "sync")
	configure := m.configure("1000")
	configure.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	m.must(configure.Start())
	defer func() { _ = syscall.Kill(-configure.Process.Pid, syscall.SIGKILL) }()
	if !eventually(func() bool { _, err := os.Stat(m.hook("deleted")); return err == nil }) {
		t.Fatal("configure copied nothing")
	}
	sync := m.command("--snap", "microk8s", "sync")
	stderr, err := sync.StderrPipe()
	m.must(err)
	m.must(sync.Start())
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	if _, err := os.Stat(m.hook("deleted")); err != nil || !strings.Contains(line, "waiting for the configure hook of snap microk8s") {
		t.Fatalf("%q, %v", line, err)
	}
	m.must(syscall.Kill(-configure.Process.Pid, syscall.SIGKILL))
	_ = configure.Wait()
	m.must(sync.Wait())
	if !m.isOperated() {
		t.Error("the edits are not back")
	}
}

// Each configure starts at about the time that the daemon begins to restore
// what the one before has overwritten.
func TestConfigureNeverFailsBesideTheDaemon(t *testing.T) {
	m := newMicroK8s(t)
	m.operate()
	m.run("--snap", "microk8s", "sync")
	stop := m.daemon("20ms")
	random := rand.New(rand.NewPCG(1, 1))
	staging, overlaps := m.hook("../.hook-sync-staging"), 0
	for run := range 250 {
		if out, err := m.configure("0").CombinedOutput(); err != nil {
			t.Errorf("run %d: %v: %s", run, err, out)
		}
		if run%2 == 0 {
			<-time.After(time.Duration(random.IntN(60)) * time.Millisecond)
			continue
		}
		// Every other run starts while a transaction is under way, unless we miss it.
		if !eventually(func() bool {
			_, err := os.Stat(staging)
			if err == nil {
				overlaps++
			}
			return err == nil || m.isOperated()
		}) {
			t.Fatalf("run %d: the edits are not back: %s", run, stop())
		}
	}
	if !eventually(m.isOperated) {
		t.Fatalf("the edits are not back: %s", stop())
	}
	t.Logf("%d runs began during a transaction", overlaps)
	if log := stop(); strings.Contains(log, "history entry") || strings.Contains(log, "failed") || overlaps == 0 {
		t.Errorf("%d overlaps; the log: %s", overlaps, log)
	}
	m.run("--snap", "microk8s", "status", "--check")
	if history := m.run("--snap", "microk8s", "history"); strings.Contains(history, " edit ") {
		t.Errorf("a file that cp was writing was taken for an edit:\n%s", history)
	}
}
