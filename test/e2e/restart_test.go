package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

func TestRestartPicksStalePodsAndSaysWhyNotTheOthers(t *testing.T) {
	w := newWorld(t)
	link := filepath.Join(w.root, "var/lib/calico")
	w.check(os.MkdirAll(filepath.Dir(link), 0o755))
	w.check(os.Symlink("../snap/k8s/current/var/lib/calico", link))

	w.pod("stale")
	w.pod("mount-folder", mounting(w.mount("current/opt")))
	w.pod("dangling-link", mounting(link+"/missing"))
	w.pod("sub-path", mounting(w.data()), subPath("current/x"))
	w.pod("sparse", func(p *corev1.Pod) {
		p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: p.Status.StartTime}
	})
	w.pod("fresh", startedAgo(0))
	w.pod("pending", pending)
	w.pod("bare", bare)
	w.pod("job", ownedBy("Job", "job"))
	w.pod("mirror", annotated(corev1.MirrorPodAnnotationKey, "hash"))
	w.pod("finished", finishedAgo(corev1.PodSucceeded, time.Hour))
	w.pod("opted-out", annotated("hook-sync/restart", "false"))
	w.pod("pinned", mounting(w.data("0/cni")))
	w.pod("myself")
	w.do(http.MethodDelete, lab.PodPath(w.pod("terminating", finalized)), nil, nil)
	unrelated := []string{"parent", "other-sub-path", "common", "other-snap", "look-alike"}
	w.pod("parent", mounting(w.data()))
	w.pod("other-sub-path", mounting(w.data()), subPath("common/x"))
	w.pod("common", mounting(w.data("common/x")))
	w.pod("other-snap", mounting(w.data()+"-other/current"))
	w.pod("look-alike", mounting(w.data("current-backup")))
	w.env = []string{"POD_NAME=myself"}
	w.setMarker()

	skipped := map[string]string{
		"fresh": "fresh", "pending": "not started", "bare": "no controller", "job": "Job", "mirror": "mirror", "finished": "finished",
		"opted-out": "annotated", "pinned": "old revision", "myself": "runs in it", "terminating": "terminating",
	}
	report := func(state string) map[string]string {
		want := map[string]string{}
		for name, reason := range skipped {
			want[name] = "skip: " + reason
		}
		for _, name := range []string{"stale", "mount-folder", "dangling-link", "sub-path", "sparse"} {
			want[name] = "evict " + state + ": mounts"
		}
		return want
	}

	before := w.files()
	w.restart(0, "--dry-run", "--cordon").wantPods(report("planned"))
	if w.writes() > 0 {
		t.Errorf("a dry run sent %v", w.proxy.Requests())
	}
	w.restart(0, "--dry-run=server", "--cordon").wantPods(report("planned")).wantSaid(`"cordon": "lifted"`)
	w.restart(0, "--dry-run=server", "--disable-eviction")
	w.wantCordon(false)
	if w.files() != before {
		t.Errorf("a dry run changed the files to\n%s", w.files())
	}

	w.restart(0).wantPods(report("done")).wantSaid("warning: pod " + w.name + "/pinned")
	w.wantLeft(w.name, append(unrelated, "fresh", "pending", "bare", "job", "mirror", "finished", "opted-out", "pinned", "myself")...)
	w.wantMarker(false)
	for _, r := range w.proxy.Requests() {
		if strings.HasSuffix(r.URL.Path, "/pods") && r.URL.Query().Get("fieldSelector") != "spec.nodeName="+w.name {
			t.Errorf("%s is not limited to this node", r.URL)
		}
	}
}

func TestIfPendingOpensNoConnectionUnlessAskedTo(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	before := w.files()
	w.restart(0).wantSaid("no restart is pending")
	if w.files() != before {
		t.Error("an idle pass wrote something")
	}
	w.setMarker()
	w.write(w.data("current/var/lock/no-cni-reload"), "")
	w.restart(0).wantSaid("switched off")
	w.wantMarker(true)
	if requests := w.proxy.Requests(); len(requests) > 0 {
		t.Errorf("sent %v", requests)
	}

	w.pod("fresh", startedAgo(0))
	w.run(0, "pods", "restart", "--host-path", "").wantSaid("No pod to restart")
	w.run(0, "pods", "restart").wantSaid("2 pods evicted")
	w.wantLeft(w.name)
}

func TestTouchingTheMarkerAgainRestartsNothing(t *testing.T) {
	for name, first := range map[string][]string{
		"after a pass":            {"pods", "restart", "--if-pending"},
		"after a restart by hand": {"pods", "restart"},
		"after kill-host-pods":    {"kill-host-pods", "--with-snap-data-mounts", "--with-owner", "--", "-A"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.workload("StatefulSet", "db", 1)
			w.workload("Deployment", "web", 2)
			stale := w.awaitReady(3)
			w.beginRound()
			w.run(0, first...)
			w.awaitReady(3)
			w.setMarker()
			w.restart(0)
			w.wantMarker(false)
			w.wantRestartedOnce(0, stale)
		})
	}
}

func TestPassesThatOverlapRestartEachPodOnce(t *testing.T) {
	w := newWorld(t)
	w.workload("StatefulSet", "db", 2)
	stale := w.awaitReady(2)
	w.beginRound()
	var passes []*command
	for range 4 {
		passes = append(passes, w.command("pods", "restart", "--if-pending").start())
	}
	for _, pass := range passes {
		pass.wantExit(0)
	}
	w.wantRestartedOnce(0, stale)
	if n := w.writes(); n != 2 {
		t.Errorf("%d evictions for 2 pods", n)
	}
}

func TestSelectorsNarrowTheWorkButNotTheRound(t *testing.T) {
	w := newWorld(t)
	w.addNamespace(w.name + "-b")
	w.pod("by-label")
	w.pod("by-field")
	w.pod("by-namespace", inNamespace(w.name+"-b"))
	w.pod("last")
	w.setMarker()
	w.restart(0, "-l", "app=by-label").wantPods(map[string]string{"by-label": "evict done"})
	w.restart(0, "--field-selector", "metadata.name=by-field").wantPods(map[string]string{"by-field": "evict done"})
	w.restart(0, "-n", w.name+"-b").wantPods(map[string]string{"by-namespace": "evict done"})
	w.wantMarker(true)
	w.restart(0).wantPods(map[string]string{"last": "evict done"})
	w.wantMarker(false)
}

func TestARestartByHandGivesTheRoundNoPods(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	for _, name := range []string{"picked", "blocked", "bystander"} {
		w.pod(name, mounting("/var/log"))
	}
	w.budget("strict", "blocked")
	w.setMarker()
	w.run(0, "pods", "restart", "--host-path", "/var/log", "-l", "app=picked")
	w.interrupt("strict", "pods", "restart", "--host-path", "/var/log", "-l", "app=blocked")
	w.run(0, "pods", "restart", "-l", "app=none")
	w.restart(0).wantPods(map[string]string{"stale": "evict done"})
	w.wantLeft(w.name, "blocked", "bystander")
	w.wantMarker(false)
}

func TestARoundKeepsItsTargetsUnderOtherHostPaths(t *testing.T) {
	w := newWorld(t)
	w.pod("agent", mounting("/opt/agent"))
	w.setMarker()
	w.run(0, "pods", "restart", "--host-path", "/opt/agent", "-l", "app=none")
	w.restart(0, "--host-path", "/opt/agent", "-l", "app=none")
	w.wantMarker(true)
	w.restart(0).wantPods(map[string]string{"agent": "evict done: already chosen for this restart"})
}

func TestARevisionChangeDuringTheRoundKeepsTheMarker(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.setMarker()
	w.onRemoval(func(*http.Request) { w.switchTo("1", time.Now()) })
	w.restart(75).wantSaid("another revision is now current")
	w.wantMarker(true)
}

// onRemoval calls before ahead of each eviction or deletion.
func (w *world) onRemoval(before func(*http.Request)) {
	w.proxy.Reset(func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if isRemoval(r.Method, r.URL.Path) {
			before(r)
		}
		server.ServeHTTP(reply, r)
	})
}

func TestAPodThatTookTheNameMeanwhileIsSpared(t *testing.T) {
	for _, flags := range [][]string{{"restart"}, {"restart", "--disable-eviction"}, {"prune"}} {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			w := newWorld(t)
			old := w.pod("db-0", func(p *corev1.Pod) {
				if flags[0] == "prune" {
					finishedAgo(corev1.PodFailed, time.Hour)(p)
				}
			})
			swapped := make(chan struct{}, 1)
			w.onRemoval(func(*http.Request) {
				select {
				case swapped <- struct{}{}:
					w.do(http.MethodDelete, lab.PodPath(old)+"?gracePeriodSeconds=0", nil, nil)
					w.pod("db-0")
				default:
				}
			})
			w.run(0, append([]string{"pods", "-o", "json"}, flags...)...).wantPods(map[string]string{"db-0": "skip: already gone"})
			w.wantLeft(w.name, "db-0")
		})
	}
}

func TestConcurrencyAndGracePeriodAreKept(t *testing.T) {
	w := newWorld(t)
	for i := range 6 {
		w.pod(fmt.Sprint("pod-", i), annotated(lab.StopAfter, "200ms"))
	}
	var removals removalTimes
	w.onRemoval(func(r *http.Request) {
		defer removals.note(r)
		stopping := slices.DeleteFunc(w.podsOn(w.name), func(p corev1.Pod) bool {
			return serving(p) || removals.before(p.Name, 5*time.Second) // A slow pod no longer counts.
		})
		if len(stopping) >= 2 {
			t.Errorf("an eviction came while %d pods were stopping", len(stopping))
		}
	})
	w.run(0, "pods", "restart", "--concurrency", "2", "--grace-period", "7")
	w.wantLeft(w.name)
	for _, p := range w.node.Removed() {
		if *p.DeletionGracePeriodSeconds != 7 {
			t.Errorf("%s had %d s to stop", p.Name, *p.DeletionGracePeriodSeconds)
		}
	}
}

func TestADamagedRecordIsSetAsideAndANewerOneRefused(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.pod("fresh", startedAgo(0))
	w.setMarker()
	w.write(w.recordFile(), `{"schema": 2}`)
	w.restart(2).wantSaid("newer schema")
	w.wantLeft(w.name, "stale", "fresh")

	w.write(w.recordFile(), `{"schema": 1, "rou`)
	w.restart(0).wantSaid("damaged")
	w.wantLeft(w.name, "fresh")
	if aside, _ := filepath.Glob(w.recordFile() + ".damaged-*"); len(aside) != 1 {
		t.Errorf("set aside: %q", aside)
	}
}

func TestBadArgumentsAreRefusedAndChangeNothing(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	for args, cause := range map[string]string{
		"pods restart --concurrency 0":                  "--concurrency",
		"pods restart --timeout -1s":                    "--timeout",
		"pods restart --dry-run=maybe":                  "none, client or server",
		"pods restart --dry-run server":                 `unexpected argument "server"`,
		"pods restart -l a==(":                          "label selector",
		"pods restart -n ../x":                          "no namespace",
		"pods restart --field-selector phase":           "field selector",
		"pods restart --field-selector no.such=field":   "no.such",
		"pods restart --field-selector spec.nodeName=b": "rules out this node",
		"pods restart --node a,b":                       "no Node can have that name",
		"pods prune --phase Running":                    `phase "Running"`,
		"pods prune --phase=":                           `phase ""`,
		"pods prune --phase Failed,Pending":             `phase "Pending"`,
		"pods prune --older-than -1h":                   "--older-than",
		"kill-host-pods -- -A -o wide":                  "kubectl arguments",
		"kill-host-pods -- -A --context other":          "--context",
		"kill-host-pods -- -A stale":                    `unexpected argument "stale"`,
		"kill-host-pods -- -A --help":                   "kubectl arguments",
	} {
		w.run(2, strings.Fields(args)...).wantSaid(cause)
	}
	if w.writes() > 0 {
		t.Errorf("sent %v", w.proxy.Requests())
	}
}
