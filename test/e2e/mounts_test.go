package e2e_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/container"
)

// These tests have containers with real mounts, so they run on a host of their own.
func TestStaleMounts(t *testing.T) {
	if !container.OnOwnHost() {
		t.Parallel()
	}
	if container.RunOnOwnHost(t) {
		return
	}
	// This one counts requests, and another test's containers would cause some.
	t.Run("the daemon reports", func(t *testing.T) { theDaemonReports(worldIn(t, shared, "reporting")) })
	for name, test := range map[string]func(*world){
		"the daemon restarts":         theDaemonRestartsUntilItSuspectsThePod,
		"the daemon waits for dpkg":   theDaemonWaitsForThePackageManager,
		"the daemon paces":            theDaemonWaitsForAReplacement,
		"a node with no hooks":        aNodeWithNoHooksListsAndRestarts,
		"a snap with a wrong clock":   theMountsDecideAfterASnapRefresh,
		"a host's revision":           startTimesDecideForListedPaths,
		"a restart would not help":    podsWaitWhereARestartWouldNotHelp,
		"our own sync":                aSyncMakesAMountedHookStale,
		"fresh again before its turn": aPodThatIsFreshByItsTurnStays,
		"--stale again":               aSecondTryWaitsForTheReplacement,
		"--stale with --if-pending":   aRoundTakesEveryStalePodIfAsked,
	} {
		t.Run(name, func(t *testing.T) { test(newWorld(t)) })
	}
}

// holding makes the pod's container mount a path of the host.
func holding(path string) change {
	return func(p *corev1.Pod) { mounting(path)(p); subPath("")(p) }
}

// withContainer creates a pod, and starts a container that really has its mounts.
func (w *world) withContainer(name string, changes ...change) *container.Container {
	w.Helper()
	pod := w.pod(name, changes...)
	c, err := container.Start(container.SpecOf(w.TempDir(), pod))
	w.check(err)
	w.Cleanup(c.Stop)
	status := *pod.Status.DeepCopy()
	status.ContainerStatuses[0].ContainerID = "containerd://" + c.ID
	w.check(w.lab.SetPodStatus(w.Context(), pod, status))
	return c
}

// afterInit adds an init container that mounted the same, and ended an hour ago.
func afterInit(p *corev1.Pod) {
	p.Spec.InitContainers = []corev1.Container{{Name: "install", Image: "image", VolumeMounts: p.Spec.Containers[0].VolumeMounts}}
	at := metav1.NewTime(time.Now().Add(-time.Hour))
	p.Status.InitContainerStatuses = []corev1.ContainerStatus{{
		Name: "install", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: at, FinishedAt: at}},
	}}
}

// replace puts a new file at a path below the root, by rename, and returns the path.
func (w *world) replace(name string) string {
	w.Helper()
	file := filepath.Join(w.root, name)
	w.write(file+".new", "text")
	w.check(os.Rename(file+".new", file))
	return file
}

// useHostLayout leaves the snap aside, and gives the node the credentials of kubeadm.
func (w *world) useHostLayout() {
	w.env = append(w.env, "HOOK_SYNC_SNAP=")
	w.check(w.lab.CA.WriteKubeconfig(w.root+"/etc/kubernetes/kubelet.conf", w.proxy.URL, w.ownUser()))
}

// wantMounts compares the report's mounts, one for each pod, with "STATUS: part of the reason".
func (c *command) wantMounts(want map[string]string) *command {
	c.w.Helper()
	var report struct {
		Mounts []struct{ Namespace, Name, Container, HostPath, MountPath, Status, Reason string }
	}
	c.w.check(json.Unmarshal(c.stdout.Bytes(), &report))
	missing := maps.Clone(want)
	for _, m := range report.Mounts {
		status, reason, _ := strings.Cut(missing[m.Name], ": ")
		if m.Status != status || !strings.Contains(m.Reason, reason) ||
			m.Namespace != c.w.name || m.Container != "main" || m.MountPath != "/host" || !strings.HasPrefix(m.HostPath, c.w.root) {
			c.fatalf("got %+v, want %q", m, missing[m.Name])
		}
		delete(missing, m.Name)
	}
	if len(missing) > 0 {
		c.fatalf("the report lacks %q", missing)
	}
	return c
}

func aNodeWithNoHooksListsAndRestarts(w *world) {
	w.useHostLayout()
	certificate, inPlace, deleted := w.replace("cert \x1b[2J"), w.replace("in-place"), w.replace("deleted")
	w.withContainer("stale", holding(certificate))
	w.withContainer("static", holding(certificate), bare, annotated(corev1.MirrorPodAnnotationKey, "8d2f0c6a51b94e37"))
	w.withContainer("opted-out", holding(certificate), annotated("hook-sync/restart", "false"))
	w.withContainer("fresh", holding(inPlace))
	w.withContainer("gone", holding(deleted))
	w.pod("no-process", holding(certificate))
	w.run(0, "pods", "stale", "--check").wantSaid("Of 6 pods, none is known to hold a stale mount. 1 mount could not be checked.")

	w.replace("cert \x1b[2J")
	w.write(inPlace, "new text")
	w.check(os.Remove(deleted))
	before := w.files()
	w.run(1, "pods", "stale", "--check", "-o", "json").wantMounts(map[string]string{
		"stale": "stale: the file was replaced", "static": "stale", "opted-out": "stale",
		"fresh": "fresh", "gone": "unknown: is gone", "no-process": "unknown: no process",
	})
	text := w.run(0, "pods", "stale")
	text.wantSaid(`cert \x1b[2J`, "3 of 6 pods hold a stale mount. Restart 1 of them: hook-sync pods restart --stale\n", "static: a mirror pod; restart its container with: crictl stop ")
	if text.lacks("/fresh") == nil {
		text.fatalf("the text lists a fresh mount")
	}
	w.run(0, "pods", "stale", "--check", "-l", "app=fresh").wantSaid("Of 1 pod, none holds a stale mount.")
	want := map[string]string{"stale": "evict planned: was replaced", "static": "skip: crictl stop", "opted-out": "skip: kubectl delete pod"}
	w.run(0, "pods", "restart", "--stale", "--dry-run", "-o", "json").wantPods(want)
	if w.files() != before || w.writes() > 0 {
		w.Fatalf("looking changed something; it sent %v", w.proxy.Requests())
	}
	w.doctor(0).want("mounts", "warn", "/stale holds a stale mount", "pods restart --stale", "crictl stop")

	want["stale"] = "evict done"
	w.run(0, "pods", "restart", "--stale", "-o", "json").wantPods(want)
	w.wantLeft(w.name, "static", "opted-out", "fresh", "gone", "no-process")

	w.proxy.Reset(func(_ int, out http.ResponseWriter, _ *http.Request, _ http.Handler) {
		out.WriteHeader(http.StatusServiceUnavailable)
	})
	w.run(75, "pods", "stale", "--check")
}

func theMountsDecideAfterASnapRefresh(w *world) {
	w.makeHealthy()
	for _, revision := range []string{"1", "2"} {
		w.write(w.data(revision, "cni/plugin"), "")
	}
	w.write(w.mount("2/default-hooks", restartHook), w.read("../../default-hooks/"+restartHook))
	cni := holding(w.data("current/cni"))
	w.withContainer("old-but-starts-tomorrow", cni, startedAgo(-24*time.Hour))
	w.withContainer("elsewhere", holding(w.replace("socket")))
	w.replace("socket")
	w.switchTo("2", time.Now())
	w.withContainer("new-but-started-long-ago", cni, afterInit)
	w.pod("unknown-and-old", cni)
	w.pod("unknown-and-new", cni, startedAgo(-time.Minute))

	others := map[string]string{"elsewhere": "stale"}
	w.run(0, "refresh", "--dry-run", "-o", "json").wantMounts(others).wantPods(map[string]string{
		"old-but-starts-tomorrow": "evict planned: holds revision 1; current is 2", "unknown-and-old": "evict planned",
		"new-but-started-long-ago": "skip: its mounts are current", "unknown-and-new": "skip",
	})
	w.run(0, "refresh", "-o", "json").wantMounts(others).wantSaid("does not restart 1 pod with a stale mount: " + w.name + "/elsewhere")
	w.wantLeft(w.name, "new-but-started-long-ago", "unknown-and-new", "elsewhere")
	w.wantMarker(false)
}

func startTimesDecideForListedPaths(w *world) {
	w.useHostLayout()
	listed := filepath.Dir(w.replace("opt/agent/file"))
	w.write(w.root+"/etc/hook-sync/config.yaml", "restart: {hostPaths: ["+listed+"]}\n")
	shipped := w.root + "/usr/share/hook-sync/default-hooks"
	w.write(shipped+"/"+restartHook, w.read("../../default-hooks/"+restartHook))
	w.write(shipped+"/a.d/hook", "one")
	w.run(0, "refresh", "--revision", "1")
	const afterTheRefresh = -30 * time.Minute
	w.withContainer("hooks", holding(w.root+"/etc/hook-sync/hooks"))
	w.withContainer("listed", holding(listed))
	w.withContainer("listed-and-restarted", holding(listed), startedAgo(afterTheRefresh))
	w.withContainer("listed-with-old-init", holding(listed), startedAgo(afterTheRefresh), afterInit)
	w.withContainer("one-hook", holding(w.root+"/etc/hook-sync/hooks/a.d/hook"), startedAgo(afterTheRefresh))
	w.write(shipped+"/a.d/hook", "two")
	w.run(0, "refresh", "--revision", "2", "--dry-run", "-o", "json").wantPods(map[string]string{
		"hooks": "skip: its mounts are current", "listed": "evict planned", "listed-and-restarted": "skip",
		"listed-with-old-init": "evict planned", "one-hook": "evict planned: the sync would replace",
	})
	w.run(0, "refresh", "--revision", "2")
	w.wantLeft(w.name, "hooks", "listed-and-restarted")
}

func aSyncMakesAMountedHookStale(w *world) {
	w.write(w.mount("1/default-hooks/a.d/hook"), "one")
	w.run(0, "sync")
	w.withContainer("file", holding(w.data("common/hooks/a.d/hook")))
	w.withContainer("folder", holding(w.data("common/hooks/a.d")))
	w.write(w.mount("1/default-hooks/a.d/hook"), "two")
	w.run(0, "sync")
	w.run(1, "pods", "stale", "--check", "-o", "json").wantMounts(map[string]string{"file": "stale: was replaced", "folder": "fresh"})
}

func aPodThatIsFreshByItsTurnStays(w *world) {
	file, web := w.replace("file"), ownedBy("Agent", "web")
	w.withContainer("web-a", web, holding(file))
	w.withContainer("web-b", web, holding(file))
	w.check(os.Rename(file, file+".old"))
	w.replace("file")
	// The next pod's turn comes when no replacement has appeared for some seconds.
	w.onRemoval(func(*http.Request) { _ = os.Rename(file+".old", file) })
	w.run(0, "pods", "restart", "--stale", "-o", "json").wantPods(map[string]string{"web-a": "evict done", "web-b": "skip: no longer"})
}

func aRoundTakesEveryStalePodIfAsked(w *world) {
	w.withContainer("db", holding(w.replace("socket")), startedAgo(0))
	w.replace("socket")
	w.budget("strict", "db")
	w.restart(0, "--stale").wantPods(nil)
	w.setMarker()
	w.restart(75, "--stale").wantPods(map[string]string{"db": "evict blocked"})
	w.restart(75)
	w.wantMarker(true)
	w.restart(0, "--stale", "--disable-eviction").wantPods(map[string]string{"db": "delete done"})
	w.wantMarker(false)
}

func aSecondTryWaitsForTheReplacement(w *world) {
	file, web := w.replace("file"), ownedBy("Agent", "web")
	w.withContainer("web-a", web, holding(file))
	w.withContainer("web-b", web, holding(file))
	w.replace("file")
	w.killAfterRemoval("pods", "restart", "--stale")
	w.pod("web-new", web, pending)
	w.awaitRemovals(1)
	second := w.command("pods", "restart", "--stale", "--timeout", "1h").start()
	second.awaitSaid("waits for web-new to be Ready")
	w.wantLeft(w.name, "web-b", "web-new")
	w.start("web-new")
	second.wantExit(0)
	w.wantLeft(w.name, "web-new")
}
