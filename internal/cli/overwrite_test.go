package cli

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/stored"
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

// isOperated reports whether the operator's changes are in place, and the texts that
// they have not changed are the current revision's.
func (m *microK8s) isOperated() bool {
	edited, _ := os.ReadFile(m.hook("edited"))
	isCurrent := func(name string) bool {
		text, _ := os.ReadFile(m.hook(name))
		return strings.HasSuffix(string(text), m.revision+"\n")
	}
	disabled, err := os.Stat(m.hook("disabled"))
	names, _ := filepath.Glob(m.hook("*"))
	_, deletedErr := os.Stat(m.hook("deleted"))
	return string(edited) == myEdit && isCurrent("plain") && isCurrent("disabled") &&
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
		return strings.Contains(strings.Join(strings.Fields(string(state)), ""), text)
	}
}

func (m *microK8s) isRefreshedAt(revision string) func() bool {
	return func() bool {
		record, _ := os.ReadFile(m.path("var/snap/microk8s/common/hook-sync/node.json"))
		return strings.Contains(string(record), `"step": "done"`) && strings.Contains(string(record), `"revision": "`+revision+`"`)
	}
}

// The pass never comes, so all of this is the work of the watcher.
func TestDaemonRestoresEditsThroughASetARefreshAndARevert(t *testing.T) {
	m := newMicroK8s(t)
	stop := m.daemon("1h")
	m.operate()
	// A scan that runs beside the operator may see the last change and miss the first, which
	// the next scan then finds. So each change is waited for.
	for _, text := range []string{myEdit, "added"} {
		m.await("an edit was not recorded", m.stateHas(fmt.Sprintf(`"edit":{"kind":"file","sha256":"%x"`, sha256.Sum256([]byte(text)))), stop)
	}
	m.await("the chmod was not recorded", m.stateHas(fmt.Sprintf(`"mode":%d`, 0o660)), stop)
	m.await("the deletion was not recorded", m.stateHas(`"modified":-1`), stop)
	m.await("the daemon did not finish its first refresh", m.isRefreshedAt("1"), stop)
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

// startConfigure starts a configure hook that goes on after its copy, until kill is called.
func (m *microK8s) startConfigure() (kill func()) {
	configure := m.configure("1000")
	configure.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	m.must(configure.Start())
	kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-configure.Process.Pid, syscall.SIGKILL)
		_ = configure.Wait()
	})
	m.Cleanup(kill)
	// The hook's next child is its sleep.
	children := fmt.Sprintf("/proc/%d/task/%[1]d/children", configure.Process.Pid)
	if !eventually(func() bool {
		child, _ := os.ReadFile(children)
		name, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(child)) + "/comm")
		return string(name) == "sleep\n"
	}) {
		m.Fatal("configure did not finish its copy")
	}
	return kill
}

// watchingDaemon is daemon, and returns once that has recorded the operator's changes.
func (m *microK8s) watchingDaemon(every string) (stop func() string) {
	m.operate()
	m.run("--snap", "microk8s", "refresh")
	stop = m.daemon(every)
	if !eventually(stored.Lock{State: m.path("var/snap/microk8s/common/hook-sync"), Name: "watch"}.InUse) {
		m.Fatalf("the daemon is not watching: %s", stop())
	}
	return stop
}

func (m *microK8s) hookIs(name, text string) func() bool {
	return func() bool {
		data, err := os.ReadFile(m.hook(name))
		return err == nil && string(data) == text
	}
}

func (m *microK8s) await(what string, holds func() bool, stop func() string) {
	m.Helper()
	if !eventually(holds) {
		m.Fatalf("%s: %s", what, stop())
	}
}

func TestDaemonRestoresEditsWhileConfigureRuns(t *testing.T) {
	m := newMicroK8s(t)
	stop := m.watchingDaemon("1h")
	kill := m.startConfigure()
	m.await("the edit is not back", m.hookIs("edited", myEdit), stop)
	m.await("nothing stands in for the deleted hook", m.hookIs("deleted", ""), stop)
	if ran := m.run("--snap", "microk8s", "run", "reconcile", "--dry-run"); strings.Count(ran, "may not execute it") != 2 {
		t.Errorf("the disabled or the deleted hook would run:\n%s", ran)
	}
	kill()
	m.await("the restore is not finished", m.isOperated, stop)
	m.run("--snap", "microk8s", "status", "--check")
}

func TestBackupThatTheOperatorRestoresStands(t *testing.T) {
	for name, restore := range map[string]string{"tar": `tar -C "$1" -c . | tar -C "$2" -x`, "cp -a": `cp -a "$1"/. "$2"`} {
		t.Run(name, func(t *testing.T) {
			m := newMicroK8s(t)
			hooks, backup := filepath.Dir(filepath.Dir(m.hook("plain"))), m.path("backup")
			m.must(m.program("cp", "-a", hooks, backup).Run())
			shipped, err := os.ReadFile(m.hook("edited"))
			m.must(err)
			m.watchingDaemon("1h")
			m.must(m.program("sh", "-c", restore, "sh", backup, hooks).Run())
			m.run("--snap", "microk8s", "sync")
			m.run("--snap", "microk8s", "status", "--check")
			if history := m.run("--snap", "microk8s", "history"); !m.hookIs("edited", string(shipped))() || !strings.Contains(history, " edit ") {
				t.Errorf("the edit is back, or is not in the history:\n%s", history)
			}
		})
	}
}

func TestTypoInTheConfigOnlyPostponesTheRestore(t *testing.T) {
	m := newMicroK8s(t)
	stop := m.watchingDaemon("20ms")
	const config = "var/snap/microk8s/common/hook-sync.yaml"
	m.write(config, "sync: {mrege: true}\n")
	m.must(m.configure("0").Run())
	m.await("the overwrite is not recorded", m.stateHas(`"overwritten"`), stop)
	m.write(config, "sync: {merge: true}\n")
	m.await("the edits are not back", m.isOperated, stop)
}

func TestRunRestoresBeforeItRuns(t *testing.T) {
	m := newMicroK8s(t)
	m.must(os.Chmod(m.hook("disabled"), 0o660))
	m.must(os.Remove(m.hook("deleted")))
	m.run("--snap", "microk8s", "sync")
	check := func() {
		t.Helper()
		if would := m.run("--snap", "microk8s", "run", "reconcile", "--dry-run"); strings.Count(would, "would-run") != 3 {
			t.Errorf("the dry run:\n%s", would)
		}
		if ran := m.run("--snap", "microk8s", "run", "reconcile"); strings.Count("\n"+strings.ReplaceAll(ran, "\n", "\n\n"), "\n1\n") != 3 {
			t.Errorf("three hooks should have run:\n%s", ran)
		}
	}
	m.must(m.configure("0").Run())
	check()
	m.startConfigure()
	check()
}

func TestSyncWaitsForConfigureAndThenRestores(t *testing.T) {
	m := newMicroK8s(t)
	m.operate()
	m.run("--snap", "microk8s", "sync")
	kill := m.startConfigure()
	sync := m.command("--snap", "microk8s", "sync")
	stderr, err := sync.StderrPipe()
	m.must(err)
	m.must(sync.Start())
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	if _, err := os.Stat(m.hook("deleted")); err != nil || !strings.Contains(line, "waiting for the configure hook of snap microk8s") {
		t.Fatalf("%q, %v", line, err)
	}
	kill()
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
	journal, overlaps := m.hook("../../hook-sync/journal"), 0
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
			_, err := os.Stat(journal)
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
	// The restart fails, since there is no cluster. So does the check of mounts, if this machine runs pods.
	log := regexp.MustCompile(`.*(the reconcile pass|the check of mounts) .*`).ReplaceAllString(stop(), "")
	if strings.Contains(log, "history entry") || strings.Contains(log, "failed") || overlaps == 0 {
		t.Errorf("%d overlaps; the log: %s", overlaps, log)
	}
	m.run("--snap", "microk8s", "status", "--check")
	if history := m.run("--snap", "microk8s", "history"); strings.Contains(history, " edit ") {
		t.Errorf("a file that cp was writing was taken for an edit:\n%s", history)
	}
}

func TestDaemonRefreshesAgainWhenTheDataLinkMovesLast(t *testing.T) {
	m := newMicroK8s(t)
	stop := m.daemon("20ms")
	m.await("the first refresh is missing", m.isRefreshedAt("1"), stop)
	m.must(os.Remove(m.path("snap/microk8s/current")))
	m.must(os.Symlink("2", m.path("snap/microk8s/current")))
	m.await("the refresh between the two moves is missing", m.isRefreshedAt("2"), stop)
	m.moveTo("2")
	m.await("the new data has no marker", func() bool {
		_, err := os.Stat(m.path("var/snap/microk8s/2/var/lock/snapdata-mounts-need-reload"))
		return err == nil
	}, stop)
}
