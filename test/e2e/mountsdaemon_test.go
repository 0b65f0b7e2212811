package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

func (w *world) awaitMountsFresh(want string) {
	w.Helper()
	w.eventually(func() error {
		if c := w.condition("MountsFresh"); string(c.Status)+" "+c.Reason != want {
			return fmt.Errorf("MountsFresh is %+v, want %s", c, want)
		}
		return nil
	})
}

func (w *world) awaitFileHolds(file string, texts ...string) {
	w.Helper()
	w.eventually(func() error {
		data, _ := os.ReadFile(file)
		for _, text := range texts {
			if !strings.Contains(string(data), text) {
				return fmt.Errorf("%s lacks %q:\n%s", file, text, data)
			}
		}
		return nil
	})
}

func (w *world) awaitRemovals(n int) {
	w.Helper()
	w.eventually(func() error {
		if got := len(w.node.Removed()); got != n {
			return fmt.Errorf("%d pods were removed, want %d", got, n)
		}
		return nil
	})
}

// startDaemon leaves an hour between passes. The checks of mounts must not depend on them.
func (w *world) startDaemon(args ...string) (daemon *command, stop func()) {
	daemon = w.command(append([]string{"daemon", "--every", "1h"}, args...)...).start()
	return daemon, func() {
		w.check(daemon.Process.Signal(syscall.SIGTERM))
		daemon.wantExit(0)
	}
}

func theDaemonReports(w *world) {
	w.makeHealthy()
	metrics := w.root + "/m.prom"
	agent := w.withContainer("agent", holding(w.replace("socket")))
	w.withContainer("second", holding(w.replace("other")))
	daemon, stop := w.startDaemon("--metrics-file", metrics)
	defer stop()
	w.awaitMountsFresh("True Fresh")
	w.proxy.Reset(nil)

	w.replace("socket")
	w.awaitMountsFresh("False StaleMount")
	w.awaitFileHolds(metrics, "\nhook_sync_stale_mounts 1\n", "\nhook_sync_stale_pods 1\n")
	daemon.awaitSaid("pod " + w.name + "/agent holds a stale mount")
	w.run(1, "fleet", "--check", "--kubeconfig", w.lab.AdminKubeconfig, "-l", corev1.LabelHostname+"="+w.name).wantSaid("1 stale mount in 1 pod")

	// Each of these changes takes a check of its own, and none needs the list of pods.
	w.replace("other")
	w.eventually(func() error { return w.published(`"staleMounts":2`) })
	agent.Stop()
	w.eventually(func() error { return w.published(`"staleMounts":1`) })
	if n := w.count(func(r lab.Request) bool { return strings.Contains(r.URL.Path, "/pods") }); n > 0 {
		w.Errorf("it sent %v", w.proxy.Requests())
	}
	w.wantLeft(w.name, "agent", "second")

	// A refresh reports on the node too, and must not hide what the daemon found.
	w.refresh()
	w.wantCondition("MountsFresh", "False StaleMount")
}

// Each new pod replaces the socket that it has mounted, as if it restarted its server.
func theDaemonRestartsUntilItSuspectsThePod(w *world) {
	w.makeHealthy()
	w.env = []string{"HOOK_SYNC_RESTART_STALE=true"}
	socket, agent := w.replace("socket"), ownedBy("DaemonSet", "agent")
	w.withContainer("bystander", holding(w.replace("other")))
	for n := 1; n <= 2; n++ {
		// The count outlasts the daemon.
		_, stop := w.startDaemon()
		c := w.withContainer(fmt.Sprint("agent-", n), agent, holding(socket))
		changed := time.Now()
		w.replace("socket")
		w.awaitRemovals(n)
		if waited := time.Since(changed); waited < 10*time.Second {
			w.Errorf("the pod was evicted %s after the change", waited)
		}
		c.Stop()
		stop()
	}
	daemon, stop := w.startDaemon()
	w.withContainer("agent-3", agent, holding(socket))
	w.replace("socket")
	w.awaitMountsFresh("False RestartsStopped")
	daemon.awaitSaid("DaemonSet/agent went stale three times in an hour")

	// Another controller's pod is still restarted. By then agent-3 would have been too.
	w.replace("other")
	w.awaitRemovals(3)
	stop()
	w.wantLeft(w.name, "agent-3")
	w.doctor(0).want("mounts", "warn", "has stopped restarting the pods of "+w.name+"/DaemonSet/agent")
}

func theDaemonWaitsForAReplacement(w *world) {
	w.makeHealthy()
	w.write(w.data("common/hook-sync.yaml"), "restart: {stale: true}\n")
	web := ownedBy("Agent", "web")
	w.withContainer("web-old", web, holding(w.replace("socket")))
	w.pod("web-new", web, pending)
	w.replace("socket")
	daemon, stop := w.startDaemon()
	defer stop()
	daemon.awaitSaid("web-old waits for web-new to be Ready")
	w.wantLeft(w.name, "web-old", "web-new")
	w.start("web-new")
	daemon.awaitSaid("restarted " + w.name + "/web-old")
}

// The package's own refresh comes later, and would restart the replacement again.
func theDaemonWaitsForThePackageManager(w *world) {
	w.makeHealthy()
	w.env = []string{"HOOK_SYNC_RESTART_STALE=true"}
	w.write(w.root+"/var/lib/dpkg/lock-frontend", "")
	lock, err := os.OpenFile(w.root+"/var/lib/dpkg/lock-frontend", os.O_RDWR, 0)
	w.check(err)
	w.check(syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	w.withContainer("agent", holding(w.replace("socket")))
	w.replace("socket")
	daemon, stop := w.startDaemon()
	defer stop()
	daemon.awaitSaid("not restarted until apt or dpkg has finished")
	time.Sleep(17 * time.Second) // The path has then been unchanged for long enough, and a check has seen that.
	w.wantLeft(w.name, "agent")
	w.check(lock.Close())
	daemon.awaitSaid("restarted " + w.name + "/agent")
}
