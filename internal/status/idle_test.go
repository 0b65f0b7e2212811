package status_test

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/status"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

// join gives the node a cluster, which it reaches through the proxy.
func (n *node) join() (*lab.Lab, *lab.Proxy) {
	n.Helper()
	l, err := lab.Start(n.Context(), lab.Options{NoControllers: true})
	n.check(err)
	n.Cleanup(l.Close)
	_, err = l.AddNode(n.Context(), "node-a")
	proxy := l.NewProxy(l.CA.Node("node-a"))
	n.check(err, l.CA.WriteKubeconfig(n.Snap.Data+"/credentials/kubelet.config", proxy.URL, l.CA.Node("node-a").AuthInfo()))
	n.write(n.Snap.Data+"/certs/kubelet.crt", string(l.CA.Server().Cert))
	n.conflict("x.d/10-a")
	n.check(n.pass(0)...)
	return l, proxy
}

func footprint() (heap uint64, files int) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	open, _ := os.ReadDir("/proc/self/fd")
	return stats.HeapAlloc, len(open)
}

func TestADaemonOverTime(t *testing.T) {
	// A closed connection stays in memory until its health check is due, after 30 s.
	t.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "1")
	n := newNode(t)
	l, proxy := n.join()
	start, clock := time.Now(), time.Duration(0)
	// passes gives the requests of so many passes, 5 s apart, and the last one's failures.
	passes := func(count int) (requests []lab.Request, failures []error) {
		for range count {
			clock += 5 * time.Second
			failures = status.ReportAt(&n.Reporter, t.Context(), n.StatusNode(), nil, start.Add(clock))
		}
		return proxy.Requests(), failures
	}

	passes(200)
	proxy.Reset(nil)
	heap, files := footprint()
	state, _ := os.Stat(n.State)
	requests, failures := passes(10_000)
	n.check(failures...)
	for _, r := range requests {
		if r.Method != http.MethodGet {
			t.Fatalf("an idle pass sent %v", r)
		}
	}
	if most := 10_000*5/600 + 1; len(requests) > most {
		t.Errorf("%d requests, and one in 10 minutes makes %d", len(requests), most)
	}
	if now, _ := os.Stat(n.State); !now.ModTime().Equal(state.ModTime()) {
		t.Error("an idle pass wrote to the state")
	}
	// The slack is for the proxy's own notes, and its end of the last connection.
	n.check(lab.Eventually(t.Context(), func() error {
		if heapNow, filesNow := footprint(); heapNow > heap+256<<10 || filesNow > files+2 {
			return fmt.Errorf("the heap went from %d to %d bytes, and open files from %d to %d", heap, heapNow, files, filesNow)
		}
		return nil
	}))

	// The Node is deleted. Half an hour later it registers again.
	const path = "/api/v1/nodes/node-a"
	n.check(l.Do(t.Context(), http.MethodDelete, path, nil, nil))
	proxy.Reset(nil)
	if requests, failures = passes(360); len(failures) != 1 || len(requests) > 40 {
		t.Errorf("without a Node: %d requests, and %v", len(requests), failures)
	}
	_, err := l.AddNode(t.Context(), "node-a")
	_, failures = passes(13)
	var again corev1.Node
	n.check(append(failures, err, l.Do(t.Context(), http.MethodGet, path, nil, &again))...)
	if again.Annotations[status.Annotation] == "" || len(again.Status.Conditions) != 3 {
		t.Errorf("the new Node has %v and %v", again.Annotations, again.Status.Conditions)
	}
}

func BenchmarkIdlePass(b *testing.B) {
	n := newNode(b)
	n.join()
	for b.Loop() {
		n.check(n.pass(2 * time.Second)...)
	}
}
