package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/test/lab"
)

const (
	policyPath = "/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout"
	slotsPath  = policyPath + "-slots"
)

// fleetOf is some nodes under a rollout policy. Each has one Ready pod of a
// DaemonSet, and a round that has still to restart it.
type fleetOf struct {
	// The embedded world is the first node's.
	*world
	nodes []*world
	stale map[*world][]corev1.Pod
	limit int
	// evicting makes the check of the limit and the eviction one step.
	evicting stdsync.Mutex
}

func newFleet(t *testing.T, l *lab.Lab, size, limit int, flags ...string) *fleetOf {
	t.Helper()
	f := &fleetOf{limit: limit, stale: map[*world][]corev1.Pod{}}
	for range size {
		w := worldIn(t, l, fmt.Sprintf("n%d", worlds.Add(1)))
		w.workload("DaemonSet", "cni", 1)
		f.nodes = append(f.nodes, w)
	}
	f.world = f.nodes[0]
	for _, w := range f.nodes {
		f.stale[w] = w.awaitReady(1)
		w.beginRound()
		f.watch(w, nil)
	}
	for _, path := range []string{policyPath, slotsPath} {
		if err := l.Do(t.Context(), http.MethodDelete, path, nil, nil); !apierrors.IsNotFound(err) {
			f.check(err)
		}
	}
	f.setLimit(limit, flags...)
	f.eventually(func() error { // The authorizer learns of a Role a moment after it is made.
		return l.ClientFor(l.CA.Node(f.name)).Do(t.Context(), http.MethodGet, slotsPath, nil, nil)
	})
	return f
}

func (f *fleetOf) setLimit(limit int, flags ...string) {
	f.Helper()
	f.limit = limit
	f.apply(f.run(0, append([]string{"rollout", "init", "--max-nodes", fmt.Sprint(limit), "--min-ready", "0s"}, flags...)...).stdout.String())
}

// watch fails the test if the node evicts a pod while the limit is used up. fault, if it
// is not nil, sees each request, and reports whether it dealt with it.
func (f *fleetOf) watch(w *world, fault func(int, exchange) bool) {
	w.proxy.Reset(func(n int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if isRemoval(r.Method, r.URL.Path) && !r.URL.Query().Has("dryRun") {
			f.evicting.Lock()
			defer f.evicting.Unlock()
			down := slices.DeleteFunc(slices.Clone(f.nodes), func(other *world) bool {
				return other == w || slices.ContainsFunc(other.podsOn(other.name), serving)
			})
			if len(down) >= f.limit {
				f.Errorf("%s evicts while %d other nodes have a pod down", w.name, len(down))
			}
		}
		if fault == nil || !fault(n, exchange{Request: r, w: w, reply: reply, server: server}) {
			server.ServeHTTP(reply, r)
		}
	})
}

// admin runs a command with an admin's credentials.
func (w *world) admin(exit int, args ...string) *command {
	w.Helper()
	return w.run(exit, append(args, "--kubeconfig", w.lab.AdminKubeconfig)...)
}

func (f *fleetOf) wantHolders(want ...*world) {
	f.Helper()
	var report struct{ Slots []struct{ Node string } }
	c := f.admin(0, "rollout", "status", "-o", "json")
	f.check(json.Unmarshal(c.stdout.Bytes(), &report))
	if !slices.EqualFunc(report.Slots, want, func(slot struct{ Node string }, w *world) bool { return slot.Node == w.name }) {
		c.fatalf("these are not the holders that were expected")
	}
}

// breakReplacements makes the DaemonSet's next pods stay Pending.
func (w *world) breakReplacements() {
	w.Helper()
	w.changeTemplate(fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, lab.OwnStatus))
}

// changeTemplate changes the DaemonSet's next pods, and leaves the one that runs alone.
func (w *world) changeTemplate(patch string) {
	w.Helper()
	w.do(http.MethodPatch, "/apis/apps/v1/namespaces/"+w.name+"/daemonsets/cni",
		`{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":`+patch+`}}`, nil)
	w.eventually(func() error {
		var set struct {
			Metadata struct{ Generation int }
			Status   struct{ ObservedGeneration int }
		}
		w.do(http.MethodGet, "/apis/apps/v1/namespaces/"+w.name+"/daemonsets/cni", nil, &set)
		if set.Status.ObservedGeneration < set.Metadata.Generation {
			return fmt.Errorf("the DaemonSet's change is not observed")
		}
		return nil
	})
}

// awaitPending gives the name of the DaemonSet's only pod, once that is a Pending one.
func (w *world) awaitPending() (name string) {
	w.Helper()
	w.eventually(func() error {
		pods := slices.DeleteFunc(w.podsOn(w.name), func(p corev1.Pod) bool { return p.Labels["app"] != "cni" })
		if len(pods) != 1 || pods[0].Status.Phase != corev1.PodPending {
			return fmt.Errorf("want one Pending pod among %d", len(pods))
		}
		name = pods[0].Name
		return nil
	})
	return name
}

// finish runs passes until one succeeds. Each of the others must ask for another.
func (w *world) finish(flags ...string) error {
	var last *command
	err := lab.Eventually(w.Context(), func() error {
		last = w.command(append([]string{"pods", "restart", "--if-pending"}, flags...)...).start()
		if last.wait() == 75 {
			return fmt.Errorf("%s: %s", w.name, &last.stderr)
		}
		return nil
	})
	if err == nil && last.ProcessState.ExitCode() != 0 {
		return fmt.Errorf("%s failed: %s", w.name, &last.stderr)
	}
	return err
}

func isRollout(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, policyPath) }
