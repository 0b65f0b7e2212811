package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

const mebibyte = 1 << 20

func (w *world) manyPods(n int, prefix string, changes ...change) {
	w.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return w.lab.CreatePod(w.Context(), w.newPod(fmt.Sprint(prefix, i), changes...)) })
	}
	w.check(group.Wait())
}

// peakMemory runs the binary and gives its peak resident size. The child's
// rusage would not do: it starts from the peak of the process that forked it.
func (w *world) peakMemory(args ...string) (peak int) {
	w.Helper()
	c := w.command(args...).start()
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid))
		_, line, alive := strings.Cut(string(status), "VmHWM:")
		if !alive {
			c.wantExit(0)
			w.Logf("%s: %.1f MiB, %s, %s of CPU", args, float64(peak)/1024, c.took, c.ProcessState.UserTime()+c.ProcessState.SystemTime())
			return peak * 1024
		}
		_, err := fmt.Sscan(line, &peak)
		w.check(err)
		time.Sleep(2 * time.Millisecond)
	}
}

func TestTheClustersSizeCostsANodeNothing(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoControllers: true}), "node-a")
	round := func() (requests []string, memory int) {
		w.manyPods(110, "stale-")
		w.beginRound()
		w.proxy.Reset(nil)
		memory = w.peakMemory("pods", "restart", "--if-pending", "--timeout", "10m")
		w.wantLeft(w.name)
		for _, r := range w.proxy.Requests() {
			// On a loaded machine the skew check gives up early. The same reads are sent again
			// for as long as the restart takes. A further page would have its own token.
			request := fmt.Sprintln(r.Method, r.URL.Path, r.URL.Query().Get("fieldSelector"), r.URL.Query().Get("continue"))
			if r.URL.Path != "/version" && (r.Method != http.MethodGet || !slices.Contains(requests, request)) {
				requests = append(requests, request)
			}
		}
		slices.Sort(requests)
		return requests, memory
	}
	requestsAlone, memoryAlone := round()
	// The annotation brings each pod to a usual size.
	w.manyPods(5000, "finished-", onNode("node-b"), finishedAgo(corev1.PodSucceeded, time.Hour), annotated("padding", strings.Repeat("x", 2048)))
	requests, memory := round()
	if !slices.Equal(requests, requestsAlone) {
		t.Errorf("%d requests among 5,000 pods, but %d without them", len(requests), len(requestsAlone))
	}
	if memory > memoryAlone+3*mebibyte || memory > 32*mebibyte {
		t.Errorf("%d MiB among 5,000 pods, and %d MiB without them", memory/mebibyte, memoryAlone/mebibyte)
	}

	memory = w.peakMemory("pods", "prune", "--all-nodes", "-o", "json", "--timeout", "10m", "--kubeconfig", w.lab.AdminKubeconfig)
	w.wantLeft("node-b")
	if memory > 64*mebibyte {
		t.Errorf("pruning 5,000 pods took %d MiB", memory/mebibyte)
	}
}
