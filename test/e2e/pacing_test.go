package e2e_test

import (
	"net/http"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/test/lab"
)

func TestAReplacementThatIsNotReadyHoldsItsSiblingsBack(t *testing.T) {
	w := newWorld(t)
	web := ownedBy("Agent", "web")
	w.pod("web-a", web)
	w.pod("web-b", web)
	w.pod("web-never-started", web, pending)
	w.setMarker()
	land := stdsync.OnceFunc(func() { w.pod("web-c", web, pending) })
	w.onRemoval(func(*http.Request) { land() })
	for range 2 { // The second pass knows of the first only through the round.
		w.interrupt("waits for web-c to be Ready", "pods", "restart", "--if-pending")
		w.wantLeft(w.name, "web-b", "web-c", "web-never-started")
	}
	w.start("web-c")
	w.restart(0)
	w.wantLeft(w.name, "web-c", "web-never-started")
}

func TestSiblingsGoOnIfNoReplacementLandsHere(t *testing.T) {
	w := newWorld(t)
	w.pod("web-a", ownedBy("Agent", "web"))
	w.pod("web-b", ownedBy("Agent", "web"))
	w.run(0, "pods", "restart")
	w.wantLeft(w.name)
}

func TestAPodThatAnEarlierCommandRemovedHoldsItsSiblingsBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args   string
		slow   change
		reason string
	}{
		"by hand":           {"pods restart", finalized, "waiting for the finalizer"},
		"in the next round": {"pods restart --if-pending", annotated(lab.StopAfter, "1h"), "the kubelet has not"},
		"deleted":           {"kill-host-pods -A", annotated(lab.StopAfter, "1h"), "the kubelet has not"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			web, args := ownedBy("Agent", "web"), strings.Fields(c.args)
			first := w.pod("web-a", web, c.slow)
			w.pod("web-b", web)
			w.setMarker()
			w.interrupt(c.reason, args...).wantSaid("terminating")
			w.pod("web-c", web, pending)
			w.switchTo("1", time.Now().Add(-time.Second))

			again := w.command(append(args, "--timeout", "10m")...).start()
			again.awaitSaid("waits for web-a to go")
			w.do(http.MethodDelete, lab.PodPath(first)+"?gracePeriodSeconds=0", nil, nil)
			if first.Finalizers != nil {
				w.do(http.MethodPatch, lab.PodPath(first), `{"metadata":{"finalizers":null}}`, nil)
			}
			again.awaitSaid("waits for web-c to be Ready")
			w.wantLeft(w.name, "web-b", "web-c")
			w.start("web-c")
			again.wantExit(0)
			w.wantLeft(w.name, "web-c")
		})
	}
}

func TestAPodThatOnlySomeoneElsesFinalizerHoldsIsNotWaitedFor(t *testing.T) {
	w := newWorld(t)
	web := ownedBy("Agent", "web")
	w.do(http.MethodDelete, lab.PodPath(w.pod("web-a", web, finalized)), nil, nil)
	w.pod("web-b", web)
	w.run(0, "pods", "restart")
	w.wantLeft(w.name)
}

// start makes a pod Ready that the stand-in kubelet leaves alone.
func (w *world) start(name string) {
	w.Helper()
	pod := w.newPod(name)
	w.do(http.MethodGet, lab.PodPath(pod), nil, pod)
	w.check(w.lab.SetPodStatus(w.Context(), pod, lab.RunningStatus(pod, time.Now())))
}

// removalTimes remembers when the proxy last saw a request to remove each pod.
type removalTimes struct{ times stdsync.Map }

func (r *removalTimes) note(request *http.Request) {
	_, rest, _ := strings.Cut(request.URL.Path, "/pods/")
	r.times.Store(strings.TrimSuffix(rest, "/eviction"), time.Now())
}

// before reports whether that was longer ago than a limit. A loaded machine can
// outlast the waits that hook-sync bounds, and it then rightly goes on.
func (r *removalTimes) before(name string, limit time.Duration) bool {
	at, seen := r.times.Load(name)
	return seen && time.Since(at.(time.Time)) > limit
}
