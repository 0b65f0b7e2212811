package e2e_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	stdsync "sync"
	"syscall"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/status"
)

// hostPackage is a deb or an rpm on the world's node, with one hook and no restart hook.
type hostPackage struct {
	*world
	pkg string
}

func (w *world) hostPackage(name string) hostPackage {
	w.Helper()
	w.write(filepath.Join(w.root, "etc/kubernetes/kubelet.conf"), w.read(w.kubeconfig()))
	return hostPackage{w, name}
}

func (p hostPackage) mounted() string { return "/opt/" + p.pkg }
func (p hostPackage) shipped() string {
	return filepath.Join(p.root, "usr/share", p.pkg, "default-hooks")
}

func (p hostPackage) installed(hook string) string {
	return filepath.Join(p.root, "etc", p.pkg, "hooks", hook)
}

func (p hostPackage) unpack(version string) {
	p.Helper()
	p.write(p.shipped()+"/setup.d/10-x", "#!/bin/sh\necho "+version+"\n")
	p.run(0, "manifest", "generate", p.shipped(), "--host-path", p.mounted())
}

func (p hostPackage) refreshTo(version string, args ...string) *command {
	p.Helper()
	return p.run(0, append([]string{"--package", p.pkg, "refresh", "--revision", version}, args...)...)
}

// intoConflict installs version 1, edits its hook, and unpacks version 2.
func (p hostPackage) intoConflict() {
	p.Helper()
	p.unpack("1")
	p.refreshTo("1")
	p.write(p.installed("setup.d/10-x"), "#!/bin/sh\necho edited\n")
	p.unpack("2")
}

func TestAPackageRestartsItsPodsWithNoHookOfItsOwn(t *testing.T) {
	w := newWorld(t)
	agent := w.hostPackage("agent")
	w.pod("agent", mounting("/opt/agent/bin"))
	w.pod("other", mounting("/opt/agent-other"))
	agent.unpack("1")
	agent.refreshTo("1").wantSaid("first install, so no pod is restarted", "/opt/agent")
	w.wantLeft(w.name, "agent", "other")

	agent.unpack("2")
	before := w.files()
	agent.refreshTo("2", "--dry-run", "-o", "json").wantPods(map[string]string{"agent": "evict planned"})
	if w.files() != before {
		t.Fatal("the dry run wrote something")
	}
	agent.refreshTo("2", "-o", "json").wantPods(map[string]string{"agent": "evict done"})
	w.wantLeft(w.name, "other")

	agent.refreshTo("3").wantSaid("no pod on this node mounts " + agent.installed("") + " or /opt/agent")
}

func TestAPackagesOwnRestartHookDecides(t *testing.T) {
	w := newWorld(t)
	agent := w.hostPackage("agent")
	w.pod("agent", mounting("/opt/agent"))
	w.write(agent.shipped()+"/"+restartHook, w.read("../../default-hooks/"+restartHook))
	agent.unpack("1")
	agent.refreshTo("1")
	w.check(os.Chmod(agent.installed(restartHook), 0o644))
	agent.refreshTo("2", "--dry-run", "-o", "json").wantPods(map[string]string{})
	agent.refreshTo("2")
	w.wantLeft(w.name, "agent")

	// The hook's own call of hook-sync finds the package and its manifest.
	w.check(os.Chmod(agent.installed(restartHook), 0o755))
	agent.refreshTo("2")
	w.wantLeft(w.name)
}

func TestAPackagesDaemonFinishesTheRestart(t *testing.T) {
	w := newWorld(t)
	agent := w.hostPackage("agent")
	w.pod("agent", mounting("/opt/agent"))
	w.budget("keep", "agent")
	agent.unpack("1")
	agent.refreshTo("1")
	agent.refreshTo("2").wantSaid("still pending")
	daemon := w.command("--package", "agent", "daemon", "--every", "100ms").start()
	w.eventually(func() error { return w.published(`"restartBlocked":"pod `) })
	w.do(http.MethodDelete, w.budgetPath("keep"), nil, nil)
	w.eventually(func() error { return w.published(`"restartPending":false`) })
	w.wantLeft(w.name)
	w.check(daemon.Process.Signal(syscall.SIGTERM))
	daemon.wantExit(0)
}

func TestASnapThatShipsNoHooksStillHasItsPodsRestarted(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.check(os.Remove(w.mount("1/default-hooks")))
	w.run(0, "refresh")
	w.wantLeft(w.name, "stale")
	w.switchTo("2", time.Now())
	w.check(os.Remove(w.mount("2/default-hooks")))
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(map[string]string{"stale": "evict planned"})
	w.run(0, "refresh", "-o", "json").wantPods(map[string]string{"stale": "evict done"})
	w.run(0, "sync")
	w.run(0, "status", "--check")
	if _, err := os.Stat(w.data("common/hooks")); err == nil {
		t.Error("a hooks folder was made")
	}

	// Once it has shipped some, their loss is a broken package.
	w.write(w.mount("2/default-hooks/setup.d/10-x"), "#!/bin/sh\n")
	w.run(0, "refresh")
	w.check(os.RemoveAll(w.mount("2/default-hooks")))
	w.run(2, "refresh").wantSaid("cannot use the shipped hooks")
}

func (w *world) fleetRow(exit int, args ...string) status.Row {
	w.Helper()
	c := w.run(exit, append([]string{"fleet", "--check", "--kubeconfig", w.lab.AdminKubeconfig, "-l", "kubernetes.io/hostname=" + w.name, "-o", "json"}, args...)...)
	var fleet struct{ Nodes []status.Row }
	w.check(json.Unmarshal(c.stdout.Bytes(), &fleet))
	return fleet.Nodes[0]
}

func TestNoPackageHidesAnothersTrouble(t *testing.T) {
	w := newWorld(t)
	agent, driver := w.hostPackage("agent"), w.hostPackage("libdriver++")
	agent.intoConflict()
	driver.unpack("7")

	// The agent reports its conflict after the driver has read the Node, and before it writes.
	var once stdsync.Once
	w.proxy.Reset(func(_ int, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch {
			once.Do(func() {
				w.command("--package", "agent", "--kubeconfig", w.node.Kubeconfig, "refresh", "--revision", "2").start().wait()
			})
		}
		forward.ServeHTTP(out, r)
	})
	metrics := filepath.Join(w.root, "driver.prom")
	driver.refreshTo("7", "--metrics-file", metrics)
	w.wantCondition(status.HooksInSync, "False Conflict")
	w.check(w.published(`"conflicts":["setup.d/10-x"]`, `"packages":["agent","libdriver++"]`))
	row := w.fleetRow(1)
	if got := strings.Join(row.Problems, "; "); got != "agent: 1 conflict: setup.d/10-x" || len(row.Packages) != 2 || row.Packages[1].Revision != "7" {
		t.Errorf("%+v", row)
	}
	w.fleetRow(0, "--package", driver.pkg)
	w.admin(0, "fleet", "-l", "kubernetes.io/hostname="+w.name).wantSaid("On such a node, run: hook-sync doctor --package agent\n")

	if text := w.read(metrics); !strings.Contains(text, `hook_sync_conflicts{package="libdriver++"} 0`) {
		t.Error(text)
	}
	agent.refreshTo("2", "--metrics-file", metrics).wantSaid(`it holds the metrics of the package "libdriver++"`, "hook-sync --package agent resolve")

	w.run(0, "--package", "agent", "resolve", "setup.d/10-x", "--keep")
	agent.refreshTo("2")
	w.wantCondition(status.HooksInSync, "True InSync")
	w.fleetRow(0)
}

// wantReports names the packages that have a report on the Node.
func (w *world) wantReports(want string) {
	w.Helper()
	var got []string
	for key := range w.nodeObject().Annotations {
		if name, isReport := strings.CutPrefix(key, "status.hook-sync/"); isReport {
			got = append(got, name)
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		w.Fatalf("the Node has reports of %q, want %q", got, want)
	}
}

func TestARemovedPackagesReportGoes(t *testing.T) {
	w := newWorld(t)
	agent, driver, elsewhere := w.hostPackage("agent"), w.hostPackage("driver"), w.hostPackage("elsewhere")
	driver.unpack("7")
	driver.refreshTo("7")
	agent.intoConflict()
	agent.refreshTo("2")
	w.write(w.root+"/opt/hooks/setup.d/10-x", "#!/bin/sh\n")
	elsewhere.refreshTo("1", "--defaults", w.root+"/opt/hooks")
	w.makeHealthy()
	w.wantReports("agent driver elsewhere snap.k8s")

	w.check(os.RemoveAll(agent.shipped()))
	w.check(os.RemoveAll(w.data()))
	driver.refreshTo("7", "--kubeconfig", w.node.Kubeconfig)
	w.wantReports("driver elsewhere")
	w.wantCondition(status.HooksInSync, "True InSync")
	w.check(w.published(`"conflicts":[]`))
}

func TestASnapReportsOnlyOnWhatItLooksAfter(t *testing.T) {
	w := newWorld(t)
	w.write(w.mount("1/default-hooks/setup.d/10-x"), "#!/bin/sh\n")
	mount, data := w.root+"/snap/hook-sync/1", w.root+"/var/snap/hook-sync"
	w.write(mount+"/default-hooks/setup.d/10-x", "#!/bin/sh\n")
	inSnap := []string{"SNAP=" + mount, "SNAP_DATA=" + data + "/1", "SNAP_COMMON=" + data + "/common", "SNAP_REVISION=1", "HOOK_SYNC_KUBECONFIG=" + w.node.Kubeconfig}
	refresh := func(adopted string, args ...string) {
		w.env = append(slices.Clip(inSnap), "HOOK_SYNC_SNAP="+adopted)
		w.run(0, append(args, "refresh")...)
	}
	refresh("")
	refresh("", "--snap", "k8s") // One command is no adoption.
	w.wantReports("snap.hook-sync snap.k8s")
	refresh("k8s")
	w.wantReports("snap.k8s")
	w.check(os.Remove(data + "/common/hook-sync/status.json")) // As after ten minutes.
	refresh("")
	w.wantReports("snap.hook-sync")
}

func TestAFailedHookShowsOnTheNodeWithoutItsOutput(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.write(w.data("common/hooks/reconcile.d/50-x"), "#!/bin/sh\necho secret\nexit 1\n")
	w.run(0, "refresh")
	w.run(0, "refresh")
	w.wantEvents("HookFailed: reconcile.d/50-x")
	since := w.fleetRow(1).FailedSince
	w.admin(0, "fleet", "-l", "kubernetes.io/hostname="+w.name).wantSaid("reconcile.d/50-x; failing since " + since.Format(time.RFC3339))
	var events json.RawMessage
	w.do(http.MethodGet, "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name="+w.name, nil, &events)
	if published := w.nodeObject().String() + string(events); since.IsZero() || strings.Contains(published, "secret") {
		t.Errorf("failing since %v, and the cluster has %s", since, published)
	}
}
