package e2e_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

// exchange is one request on its way through the proxy.
type exchange struct {
	*http.Request
	w      *world
	reply  http.ResponseWriter
	server http.Handler
	// kill ends hook-sync with SIGKILL.
	kill func()
}

func (x exchange) isWatch() bool { return x.URL.Query().Has("watch") }

// loseReply lets the server act, and tells the client nothing.
func (x exchange) loseReply() {
	if !x.isWatch() {
		x.server.ServeHTTP(httptest.NewRecorder(), x.Request)
	}
}

func refuse(reply http.ResponseWriter, code int, reason metav1.StatusReason) {
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(code)
	_ = json.NewEncoder(reply).Encode(metav1.Status{ // The client may be gone.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: "the proxy says " + string(reason),
	})
}

// Each fault strikes the first request of a round, then the second of the next
// round, and so on until a round has no such request. That keeps the server too
// busy for other tests to run alongside.
func TestEachPodRestartsOnceWhateverBefallsARequest(t *testing.T) {
	for name, fault := range map[string]struct {
		fatal  bool
		strike func(exchange)
	}{
		"killed before it":  {true, func(x exchange) { x.kill() }},
		"killed after it":   {true, func(x exchange) { x.loseReply(); x.kill() }},
		"429":               {false, func(x exchange) { refuse(x.reply, 429, metav1.StatusReasonTooManyRequests) }},
		"500":               {false, func(x exchange) { refuse(x.reply, 500, metav1.StatusReasonInternalError) }},
		"connection closed": {false, func(x exchange) { x.w.proxy.Disconnect() }},
		"reply lost":        {false, func(x exchange) { x.loseReply(); panic(http.ErrAbortHandler) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := faultWorld(t)
			for at := 0; ; at++ {
				var struck atomic.Bool
				w.roundUnder(fault.fatal, func(n int, x exchange) bool {
					if n == at {
						struck.Store(true)
						t.Logf("request %d: %s %s", n, x.Method, x.URL)
						fault.strike(x)
					}
					return n == at
				})
				if !struck.Load() && at < 10 {
					t.Fatalf("the round had only %d requests", at)
				} else if !struck.Load() {
					return
				}
			}
		})
	}
}

func TestARoundOutlastsBrokenListsAndWatches(t *testing.T) {
	w := faultWorld(t)
	var expired, struck atomic.Int32
	for name, fault := range map[string]func(exchange) bool{
		"an expired continue token": func(x exchange) bool {
			if !x.URL.Query().Has("continue") || expired.Add(1) > 2 {
				return false
			}
			refuse(x.reply, http.StatusGone, metav1.StatusReasonExpired)
			return true
		},
		"every watch closed": func(x exchange) bool {
			x.reply.Header().Set("Content-Type", "application/json")
			defer x.reply.Header().Del("Content-Type")
			if x.isWatch() {
				x.reply.WriteHeader(http.StatusOK)
			}
			return x.isWatch()
		},
		"every watch too old": func(x exchange) bool {
			if x.isWatch() {
				x.reply.Header().Set("Content-Type", "application/json")
				_, _ = x.reply.Write([]byte(`{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","code":410,"reason":"Expired"}}`))
			}
			return x.isWatch()
		},
		"every watch forbidden": func(x exchange) bool {
			if x.isWatch() {
				refuse(x.reply, http.StatusForbidden, metav1.StatusReasonForbidden)
			}
			return x.isWatch()
		},
	} {
		t.Log(name)
		struck.Store(0)
		w.roundUnder(false, func(_ int, x exchange) bool {
			handled := fault(x)
			if handled {
				struck.Add(1)
			}
			return handled
		})
		if struck.Load() == 0 {
			t.Errorf("%s: it never happened", name)
		}
	}
}

func faultWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.workload("StatefulSet", "db", 2)
	w.workload("DaemonSet", "cni", 1)
	return w
}

// roundUnder runs a round with --cordon. fault sees each request of the first
// pass, and reports whether it dealt with it. Only a fatal one needs a second pass.
func (w *world) roundUnder(fatal bool, fault func(int, exchange) bool) {
	w.Helper()
	stale := w.awaitReady(3)
	removed := len(w.node.Removed())
	w.beginRound()

	first := w.command("pods", "restart", "--if-pending", "--cordon")
	started := make(chan struct{})
	var over atomic.Bool
	var removals removalTimes
	w.proxy.Reset(func(n int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		<-started
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=250", "limit=2", 1) // Make the list take pages.
		w.checkEviction(r, &removals)
		if over.Load() || !fault(n, exchange{r, w, reply, server, func() { _ = first.Process.Kill() }}) {
			server.ServeHTTP(reply, r)
		}
	})
	first.start()
	close(started)
	status := first.wait()
	over.Store(true)
	if status != 0 && (!fatal || status != -1) {
		first.fatalf("exit status %d", status)
	}
	if _, err := os.Lstat(w.marker()); err != nil {
		w.wantCordon(false) // The cordon goes before the marker.
	}
	w.restart(0, "--cordon")
	w.wantMarker(false)
	w.wantRestartedOnce(removed, stale)
	if node := w.nodeObject(); node.Spec.Unschedulable || node.Annotations["hook-sync/cordon"] != "" {
		w.Fatalf("the cordon is still there: %v", node.Annotations)
	}
}

// checkEviction fails the test if a pod is to go without the cordon, or while its sibling is away.
func (w *world) checkEviction(r *http.Request, removals *removalTimes) {
	if !isRemoval(r.Method, r.URL.Path) || r.URL.Query().Has("dryRun") {
		return
	}
	removals.note(r)
	if !w.nodeObject().Spec.Unschedulable {
		w.Errorf("%s came without a cordon", r.URL.Path)
	}
	for name, sibling := range map[string]string{"db-0": "db-1", "db-1": "db-0"} {
		if pod := w.newPod(sibling); strings.Contains(r.URL.Path, name) {
			pod.Status.Reset()
			err := w.lab.Do(w.Context(), http.MethodGet, lab.PodPath(pod), nil, pod)
			landedLate := pod.DeletionTimestamp == nil && removals.before(sibling, 3*time.Second)
			if (err != nil || !serving(*pod)) && !landedLate {
				w.Errorf("%s came while %s was not Ready (%v)", r.URL.Path, sibling, err)
			}
		}
	}
}

func TestAServerThatKeepsFailingGivesTryAgain(t *testing.T) {
	w := newWorld(t)
	w.pod("web-a", ownedBy("Agent", "web"))
	w.pod("web-b", ownedBy("Agent", "web"))
	w.setMarker()
	failRemovals := func(code int, reason metav1.StatusReason) {
		w.proxy.Reset(func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
			if isRemoval(r.Method, r.URL.Path) {
				refuse(reply, code, reason)
			} else {
				server.ServeHTTP(reply, r)
			}
		})
	}
	// None of these says that the pod is gone, or that it will stay.
	for code, reason := range map[int]metav1.StatusReason{500: metav1.StatusReasonInternalError, 409: metav1.StatusReasonConflict} {
		failRemovals(code, reason)
		w.restart(75).wantPrompt().wantPods(map[string]string{"web-a": "evict waiting: the proxy says", "web-b": "evict waiting: web-a"})
	}
	failRemovals(http.StatusForbidden, metav1.StatusReasonForbidden)
	w.restart(2).wantSaid("the proxy says Forbidden")
	w.wantMarker(true)
}

// killAfterRemoval runs a command, and kills it once the server has removed a pod for it.
func (w *world) killAfterRemoval(args ...string) {
	w.Helper()
	c, started := w.command(args...), make(chan struct{})
	w.proxy.Reset(func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isRemoval(r.Method, r.URL.Path) || r.URL.Query().Has("dryRun") {
			server.ServeHTTP(reply, r)
			return
		}
		exchange{Request: r, w: w, reply: reply, server: server}.loseReply()
		<-started
		_ = c.Process.Kill()
	})
	c.start()
	close(started)
	c.wantExit(-1)
	w.proxy.Reset(nil)
}
