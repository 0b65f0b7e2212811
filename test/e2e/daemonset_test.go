package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/test/container"
	"github.com/hook-sync/hook-sync/test/lab"
)

// These tests run on a host of their own, and change root only into a folder that they have made.
func TestDaemonSet(t *testing.T) {
	if !container.OnOwnHost() {
		t.Parallel()
	}
	if container.RunOnOwnHost(t) {
		return
	}
	for name, test := range map[string]func(*world){
		"it reports":                     theDaemonSetReports,
		"it restarts":                    theDaemonSetRestarts,
		"it lacks something":             theDaemonSetSaysWhatItLacks,
		"it leaves watched paths":        theDaemonSetLeavesTheHostItsPods,
		"it takes turns with the host":   theDaemonSetTakesTurnsWithTheHost,
		"it cannot read the host's list": theDaemonSetWaitsIfItCannotKnow,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.useHostLayout()
			test(w)
		})
	}
}

const daemonSetState = "/var/lib/hook-sync-daemonset"

// hostRoot is what a pod has at /host.
type hostRoot struct {
	*world
	dir string
}

// mountHostRoot gives a pod the world's /etc and /var, read-only but for its state
// folder. The world's other files, which containers mount, keep their paths.
// It comes after the containers have started, because their stand-in cgroup files are mounts too.
func (w *world) mountHostRoot() hostRoot {
	h := hostRoot{w, w.TempDir()}
	w.check(os.MkdirAll(w.root+daemonSetState, 0o755))
	h.bind(h.dir, "/")
	h.bind("/proc", "/proc")
	h.bind(w.root, w.root)
	for _, folder := range []string{"/etc", "/var"} {
		h.bind(w.root+folder, folder)
		w.check(unix.MountSetattr(unix.AT_FDCWD, h.dir+folder, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	}
	h.bind(w.root+daemonSetState, daemonSetState)
	return h
}

func (h hostRoot) bind(from, to string) {
	h.Helper()
	h.check(os.MkdirAll(h.dir+to, 0o755))
	h.check(unix.Mount(from, h.dir+to, "", unix.MS_BIND|unix.MS_REC, ""))
	h.Cleanup(func() { _ = unix.Unmount(h.dir+to, unix.MNT_DETACH) }) // The test may have unmounted it.
}

func (h hostRoot) command(args ...string) *command {
	c := h.world.command(append(args, "--host-root", h.dir)...)
	c.Env = append(c.Env, "HOOK_SYNC_ROOT=")
	return c
}

func (h hostRoot) run(exit int, args ...string) *command {
	h.Helper()
	return h.command(args...).start().wantExit(exit)
}

func (h hostRoot) startDaemon(restarts bool) (daemon *command, stop func()) {
	daemon = h.command("daemon", "--every", "200ms")
	daemon.Env = append(daemon.Env, fmt.Sprint("HOOK_SYNC_RESTART_STALE=", restarts))
	daemon.start()
	return daemon, func() {
		h.check(daemon.Process.Signal(syscall.SIGTERM))
		daemon.wantExit(0)
	}
}

func (w *world) evictions() int {
	return w.count(func(r lab.Request) bool { return isRemoval(r.Method, r.URL.Path) })
}

func theDaemonSetReports(w *world) {
	w.write(w.root+"/etc/hook-sync/hooks/reconcile.d/10-mine", "#!/bin/sh\n")
	w.write(w.root+"/etc/hook-sync/config.yaml", "metricsFile: /var/lib/of-the-host.prom\n")
	w.withContainer("agent", holding(w.replace("socket")))
	h := w.mountHostRoot()
	h.run(2, "check-ready").wantSaid("the daemon is not running")
	daemon, stop := h.startDaemon(false)
	w.awaitMountsFresh("True Fresh")
	h.run(0, "check-ready")

	w.replace("socket")
	w.awaitMountsFresh("False StaleMount")
	h.run(0, "check-ready")
	w.run(1, "fleet", "--check", "--kubeconfig", w.lab.AdminKubeconfig, "-l", corev1.LabelHostname+"="+w.name, "-o", "json").
		wantSaid("1 stale mount in 1 pod", `"daemonset"`)
	h.run(1, "pods", "stale", "--check").wantSaid("hook-sync --host-root " + h.dir + " pods restart --stale")
	h.run(0, "doctor", "-o", "json").wantSaid("the DaemonSet has no hooks", "agent holds a stale mount")

	stop()
	w.wantCondition("MountsFresh", "Unknown NotChecked")
	h.run(2, "check-ready").wantSaid("the daemon is not running")
	w.wantLeft(w.name, "agent")
	// It could neither run a hook here, nor write outside its state folder, without failing.
	if said := daemon.stderr.String(); strings.Contains(said, "failed") {
		w.Errorf("it said:\n%s", said)
	}
}

func theDaemonSetRestarts(w *world) {
	w.withContainer("agent", holding(w.replace("socket")))
	w.withContainer("bystander", ownedBy("DaemonSet", "other"), holding(w.replace("other")))
	w.replace("socket")
	daemon, stop := w.mountHostRoot().startDaemon(true)
	defer stop()
	daemon.awaitSaid("restarted " + w.name + "/agent")
	w.wantLeft(w.name, "bystander")
}

func theDaemonSetSaysWhatItLacks(w *world) {
	w.withContainer("agent", holding(w.replace("socket")))
	// This is the DaemonSet's own pod. That its mounts cannot be judged proves nothing about the others.
	own := w.pod("own", ownedBy("DaemonSet", "own"), holding(w.replace("own")))
	spec := container.SpecOf(w.TempDir(), own)
	spec.Chroot = "/elsewhere"
	c, err := container.Start(spec)
	w.check(err)
	w.Cleanup(c.Stop)
	own.Status.ContainerStatuses[0].ContainerID = "containerd://" + c.ID
	w.check(w.lab.SetPodStatus(w.Context(), own, own.Status))

	// Neither does a mount that nobody could judge.
	w.withContainer("cni", ownedBy("DaemonSet", "cni"), holding("/proc/sys/kernel"))

	h := w.mountHostRoot()
	w.run(2, "doctor", "--host-root", h.dir+"/missing").wantSaid("cannot change root into", "no such file")
	w.run(2, "refresh", "--host-root", h.dir).wantSaid("--host-root")
	h.run(2, "daemon", "--dry-run").wantSaid("pods restart --stale --dry-run")
	h.run(2, "daemon", "--package", "agent").wantSaid("leave out --snap and --package")
	hostRoot{w, w.TempDir()}.run(2, "daemon").wantSaid("cannot find a kubeconfig", "/etc/kubernetes/kubelet.conf")

	w.check(unix.Unmount(h.dir+w.root, unix.MNT_DETACH))
	daemon, stop := h.startDaemon(true)
	defer stop()
	daemon.awaitSaid("cannot see the pods' host paths")
	w.awaitMountsFresh("Unknown NotChecked")
	h.run(2, "check-ready").wantSaid("cannot see the pods' host paths")
	w.fleetRow(1)
}

// An upgrade replaces a file, and refreshes some time later. That refresh goes by start
// times, so it would restart a replacement that the DaemonSet had made in between.
func theDaemonSetLeavesTheHostItsPods(w *world) {
	w.write(w.root+"/etc/hook-sync/config.yaml", "restart: {hostPaths: ["+w.root+"/opt]}\n")
	w.write(w.root+"/var/lib/hook-sync/locks/node", "")
	w.withContainer("agent", holding(w.replace("opt/agent.conf")))
	w.withContainer("client", ownedBy("DaemonSet", "client"), holding(w.replace("socket")))
	w.replace("opt/agent.conf")
	w.replace("socket")
	h := w.mountHostRoot()
	daemon, stop := h.startDaemon(true)
	defer stop()
	daemon.awaitSaid("restarted "+w.name+"/client", "left to the hook-sync that is installed on the host")
	h.run(0, "pods", "restart", "--stale")
	w.wantLeft(w.name, "agent")

	w.write(w.root+"/var/lib/hook-sync/restart-pending", "")
	w.restart(0).wantPods(map[string]string{"agent": "evict done: agent.conf"})
	if n := w.evictions(); n != 2 {
		w.Errorf("%d evictions for two pods", n)
	}
}

// Both daemons restart stale pods, and a finalizer keeps the evicted pod there for the second to find.
func theDaemonSetTakesTurnsWithTheHost(w *world) {
	w.withContainer("agent", holding(w.replace("socket")), func(p *corev1.Pod) { p.Finalizers = []string{"example.com/hold"} })
	w.env = append(w.env, "HOOK_SYNC_RESTART_STALE=true")
	_, stopHost := w.startDaemon()
	defer stopHost()
	w.awaitMountsFresh("True Fresh")
	h := w.mountHostRoot()
	_, stop := h.startDaemon(true)
	defer stop()
	w.eventually(func() error {
		if c := h.command("check-ready").start(); c.wait() != 0 {
			return errors.New(c.stderr.String())
		}
		return nil
	})

	// This stands for a step of the host's daemon.
	release, err := stored.Lock{State: w.root + "/var/lib/hook-sync", Name: "node", Wait: time.Minute}.Take(w.Context())
	w.check(err)
	w.replace("socket")
	byHand := h.command("pods", "restart", "--stale", "--timeout", "1h").start()
	byHand.awaitSaid("waiting for process 1 ")
	time.Sleep(21 * time.Second) // By then, both daemons want to restart the pod.
	if n := w.evictions(); n != 0 {
		w.Fatalf("%d evictions while the host's lock was held", n)
	}
	w.check(byHand.Process.Kill())
	release()

	w.eventually(func() error {
		if w.evictions() == 0 {
			return fmt.Errorf("no eviction among %v", w.proxy.Requests())
		}
		return nil
	})
	time.Sleep(6 * time.Second) // The other daemon has had its turn, and a further check.
	w.do(http.MethodPatch, "/api/v1/namespaces/"+w.name+"/pods/agent", `{"metadata":{"finalizers":null}}`, nil)
	if n := w.evictions(); n != 1 {
		w.Errorf("%d evictions for one pod", n)
	}
	annotations := w.nodeObject().Annotations
	if slices.Contains([]string{annotations["status.hook-sync/daemonset"], annotations["status.hook-sync/hook-sync"]}, "") {
		w.Errorf("a report is missing from %v", annotations)
	}
}

func theDaemonSetWaitsIfItCannotKnow(w *world) {
	w.write(w.root+"/var/lib/agent/hook-sync/locks/node", "")
	w.write(w.root+"/etc/agent/hook-sync.yaml", "restart: {hostPath: [/opt]}\n")
	w.withContainer("agent", holding(w.replace("socket")))
	w.replace("socket")
	h := w.mountHostRoot()
	h.run(75, "pods", "restart", "--stale").wantSaid("cannot tell which pods the host's hook-sync restarts for agent")
	w.wantLeft(w.name, "agent")
	w.write(w.root+"/etc/agent/hook-sync.yaml", "restart: {hostPaths: [/opt]}\n")
	h.run(0, "pods", "restart", "--stale")
	w.wantLeft(w.name)
}
