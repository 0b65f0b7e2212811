package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

// deleteNode also waits for the garbage collector.
func (w *world) deleteNode() {
	w.Helper()
	w.do(http.MethodDelete, "/api/v1/nodes/"+w.name, nil, nil)
	w.eventually(func() error {
		if err := w.lab.Do(w.Context(), http.MethodGet, leasesPath+"/"+w.name, nil, nil); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the Lease is still there (%w)", err)
		}
		return nil
	})
}

// forgetWait makes the next pass look at the holders' Leases, as it would a minute later.
func (w *world) forgetWait() { _ = os.Remove(w.data("common/hook-sync/status.json")) }

func (w *world) wantNoneRemoved() {
	w.Helper()
	if removed := w.node.Removed(); len(removed) > 0 {
		w.Fatalf("%s was evicted", removed[0].Name)
	}
}

// withDate makes the API server's clock show another time to a node.
func (f *fleetOf) withDate(w *world, date time.Time) {
	f.watch(w, func(_ int, x exchange) bool {
		x.server.ServeHTTP(wrongDate{x.reply, date}, x.Request)
		return true
	})
}

type wrongDate struct {
	http.ResponseWriter
	date time.Time
}

func (w wrongDate) WriteHeader(code int) {
	w.Header().Set("Date", w.date.UTC().Format(http.TimeFormat))
	w.ResponseWriter.WriteHeader(code)
}

func (w wrongDate) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func rolloutFreesOnlyTheSlotOfADeletedNode(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 3, 1)
	withLease, withoutLease, waiter := f.nodes[0], f.nodes[1], f.nodes[2]
	withLease.check(withLease.node.AddLease(t.Context()))
	f.withDate(withLease, time.Now().Add(-4*time.Minute)) // Leases are read only once a slot is old.
	withLease.breakReplacements()
	withLease.restart(75)
	f.withDate(waiter, time.Now().AddDate(1, 0, 0)) // However long a holder is cut off, it keeps its slot.
	waiter.restart(75).wantSaid("held by " + withLease.name)

	withLease.deleteNode()
	f.admin(0, "rollout", "status", "--check").wantSaid("has been deleted")
	f.watch(waiter, func(_ int, x exchange) bool {
		if strings.HasPrefix(x.URL.Path, leasesPath) {
			refuse(x.reply, http.StatusForbidden, metav1.StatusReasonForbidden)
		}
		return strings.HasPrefix(x.URL.Path, leasesPath)
	})
	waiter.forgetWait()
	waiter.restart(75).wantSaid("held by " + withLease.name)

	// The deleted node's pod is still down, so this node's requests are not checked against the limit.
	withoutLease.proxy.Reset(func(_ int, out http.ResponseWriter, in *http.Request, server http.Handler) {
		server.ServeHTTP(wrongDate{out, time.Now().Add(-2 * time.Minute)}, in)
	})
	withoutLease.breakReplacements()
	withoutLease.restart(75)
	f.wantHolders(withoutLease)
	withoutLease.deleteNode()
	waiter.proxy.Reset(nil)
	waiter.forgetWait()
	waiter.restart(75).wantSaid("held by " + withoutLease.name)
	waiter.wantNoneRemoved()
}

func rolloutWaitsForPodsToStayUp(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1, "--min-ready", "2s")
	f.breakReplacements()
	f.restart(75)
	name := f.awaitPending()
	f.start(name)
	f.restart(75).wantSaid("have to stay up for 2s")
	// Each crash falls between two passes, and the pod is Ready whenever they look.
	for crashes := 1; crashes <= 2; crashes++ {
		time.Sleep(2 * time.Second)
		pod := f.newPod(name)
		f.do(http.MethodGet, lab.PodPath(pod), nil, pod)
		pod.Status.ContainerStatuses[0].RestartCount = int32(crashes)
		f.check(l.SetPodStatus(t.Context(), pod, pod.Status))
		f.restart(75).wantSaid(name + " has restarted a container")
		f.nodes[1].restart(75).wantSaid("held by " + f.name)
	}
	f.restart(0, "--wait").wantSaid(`"slot": "released"`)
}

func rolloutNeedsANewSlotForALaterRound(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.breakReplacements()
	f.restart(75)
	f.start(f.awaitPending())
	f.admin(0, "rollout", "pause")
	f.beginRound()
	f.restart(75).wantSaid("paused")
	f.wantHolders()
	f.wantRestartedOnce(0, f.stale[f.world])
}

func rolloutStopsForAFailedHook(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	agent := f.hostPackage("agent")
	agent.unpack("1")
	agent.refreshTo("1")
	f.pod("agent", mounting(agent.mounted()))
	f.write(agent.shipped()+"/post-refresh.d/10-migrate", "#!/bin/sh\ntest -e \"$HOOK_SYNC_ROOT/fixed\"\n")
	// The next hook kills the first refresh, and the failure must outlast that.
	f.write(agent.shipped()+"/post-refresh.d/20-kill", "#!/bin/sh\n! mkdir \"$HOOK_SYNC_ROOT/killed\" || kill -KILL $PPID\n")
	agent.unpack("2")
	f.run(-1, "--package", "agent", "refresh", "--revision", "2")
	agent.refreshTo("2", "--dry-run").wantSaid("10-migrate has failed, so this node takes no rollout slot")
	agent.refreshTo("2").wantSaid("10-migrate has failed, so this node takes no rollout slot")
	agent.refreshTo("2", "--dry-run", "-o", "json").wantChanged(false)
	f.run(75, "--package", "agent", "pods", "restart").wantSaid("10-migrate has failed")
	f.wantNoneRemoved()
	f.wantHolders()
	f.admin(1, "rollout", "status", "--check").wantSaid("10-migrate", "rollout pause", f.name+" to revision 1")
	f.admin(1, "fleet", "--check", "-l", corev1.LabelHostname+"="+f.name).wantSaid("takes no rollout slot", "rollout pause", "to revision 1")

	f.write(f.root+"/fixed", "")
	f.run(0, "--package", "agent", "run", "post-refresh")
	agent.refreshTo("2", "--strict", "-o", "json").wantPods(map[string]string{"agent": "evict done"})
	f.admin(0, "rollout", "status", "--check")
}

func rolloutNeverAdvisesTheRevertedRevision(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	agent := f.hostPackage("agent")
	refreshTo := func(revision string) {
		agent.unpack(revision)
		agent.refreshTo(revision, "--host-path", f.data("current"))
	}
	refreshTo("1")
	f.breakReplacements()
	refreshTo("2")
	f.awaitPending()
	f.admin(0, "rollout", "pause")
	if c := f.admin(0, "rollout", "status"); c.lacks("revert "+f.name+" to revision 1") != nil || c.lacks("rollout pause") == nil {
		c.fatalf("want the advice to revert, and none to pause")
	}

	refreshTo("1")
	f.wantHolders(f.world)
	for _, command := range [][]string{{"rollout", "status"}, {"fleet", "-l", corev1.LabelHostname + "=" + f.name}} {
		c := f.admin(0, command...)
		if c.lacks("The revert to revision 1 has been made already") != nil || c.lacks("revision 2") == nil || strings.Count(c.stdout.String(), "not Ready") != 1 {
			c.fatalf("want one word of the replacement, and no advice to revert")
		}
	}
}

// The proxy plays a webhook that refuses every eviction, and restarts the pod itself after a real one.
func rolloutSendsOneRealRequest(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1, "--min-ready", "1h")
	f.breakReplacements()
	var requests atomic.Int32
	f.watch(f.world, func(_ int, x exchange) bool {
		if !isRemoval(x.Method, x.URL.Path) {
			return false
		}
		if !x.URL.Query().Has("dryRun") {
			requests.Add(1)
			f.wantHolders(f.world)
		}
		x.reply.Header().Set("Content-Type", "application/json")
		x.reply.WriteHeader(http.StatusInternalServerError)
		f.check(json.NewEncoder(x.reply).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: `admission webhook "cleaner.example.com" denied the request: the operator will roll the pod`,
		}))
		return true
	})
	for range 3 {
		f.restart(75).wantPods(map[string]string{f.stale[f.world][0].Name: "evict blocked: will roll the pod"})
	}
	if n := requests.Load(); n != 1 {
		t.Errorf("%d real requests", n)
	}
	f.do(http.MethodDelete, lab.PodPath(&f.stale[f.world][0]), nil, nil)
	name := f.awaitPending()
	f.setLimit(1)
	f.restart(75).wantSaid(name + " is not Ready")
	f.start(name)
	f.restart(0)
	f.wantHolders()
}

func rolloutKeepsToItsWindow(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1, "--days", "sat", "--start-time", "23:00", "--end-time", "04:00", "--time-zone", "Europe/Berlin")
	f.run(2, "rollout", "init", "--max-nodes", "1", "--time-zone", "Europe/Bonn").wantSaid("Europe/Bonn")
	f.admin(0, "rollout", "status").wantSaid("sat, from 23:00 to 04:00, Europe/Berlin time")
	// The clocks go forward in this night.
	saturday := time.Date(2026, time.March, 28, 0, 0, 0, 0, time.UTC)
	f.withDate(f.world, saturday.Add(21*time.Hour))
	f.restart(75).wantSaid("the maintenance window opens on Sat 2026-03-28 at 23:00 CET")
	f.withDate(f.world, saturday.Add(26*time.Hour))
	f.restart(75).wantSaid("opens on Sat 2026-04-04 at 23:00 CEST")
	f.withDate(f.world, saturday.Add(25*time.Hour+30*time.Minute))
	f.do(http.MethodPatch, policyPath, `{"data":{"days":"sat,someday"}}`, nil)
	f.restart(75).wantSaid("someday")
	f.wantNoneRemoved()
	f.do(http.MethodPatch, policyPath, `{"data":{"days":"sat"}}`, nil)
	f.restart(0, "--wait")
}

func rolloutLimitsAServiceAccount(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	user := "system:serviceaccount:" + f.name + ":restarter"
	f.apply(strings.Replace(podsOnly, "{kind: User, name: NAME}", "{kind: ServiceAccount, namespace: NAME, name: restarter}", 1))
	account := l.CA.User(user)
	mayGet := func(path string) {
		f.eventually(func() error { return l.ClientFor(account).Do(t.Context(), http.MethodGet, path, nil, nil) })
	}
	mayGet("/api/v1/nodes/" + f.name)
	f.connectTo(l.API.URL, account.AuthInfo())
	f.env = []string{"NODE_NAME=" + f.name}
	f.restart(75).wantSaid("hook-sync-rollout-slots", "get and update", "--service-account")
	f.doctor(1).want("rollout", "fail", "--service-account")
	f.wantNoneRemoved()
	f.setLimit(1, "--service-account", f.name+"/restarter")
	mayGet(slotsPath)
	f.restart(0, "--wait").wantSaid(`"slot": "released"`)
}

func rolloutWaitsForAServerThatStarts(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.admin(0, "rollout", "pause")
	for name, readyz := range map[string]func(exchange){
		"it is not ready": func(x exchange) { x.reply.WriteHeader(http.StatusInternalServerError) },
		"another server is": func(x exchange) {
			x.reply.Header().Set("Connection", "close")
			x.reply.WriteHeader(http.StatusOK)
		},
	} {
		t.Log(name)
		f.watch(f.world, func(_ int, x exchange) bool {
			if x.URL.Path == "/readyz" {
				readyz(x)
			} else if isRollout(x.Request) {
				refuse(x.reply, http.StatusForbidden, metav1.StatusReasonForbidden)
			}
			return x.URL.Path == "/readyz" || isRollout(x.Request)
		})
		f.restart(75).wantSaid("not known to be ready")
	}

	// Passes follow one another without a pause, so that some meet the real server as it starts.
	f.write(f.kubeconfig(), f.read(f.node.Kubeconfig))
	for range 2 {
		l.API.Stop()
		started := make(chan error, 1)
		go func() { started <- l.API.Start(t.Context()) }()
		for len(started) == 0 {
			if c := f.command("pods", "restart", "--if-pending").start(); c.wait() == 0 {
				c.fatalf("the rollout is paused")
			}
		}
		f.check(<-started)
	}
	f.eventually(func() error { return f.restart(75).lacks("paused") })
	f.wantLeft(f.name, f.stale[f.world][0].Name)
}

func rolloutWorksWithTheReleasesPolicy(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	for _, path := range []string{"kube-system/rolebindings/hook-sync-rollout-policy", "kube-node-lease/rolebindings/hook-sync-rollout"} {
		f.do(http.MethodDelete, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+path, nil, nil)
	}
	f.do(http.MethodPatch, policyPath, `{"data":{"minReady":null,"expire":"1s"}}`, nil)
	f.check(f.node.AddLease(t.Context()))
	f.restart(75).wantSaid(`"slot": "held"`)
	f.eventually(func() error { return f.restart(75).lacks("have to stay up for 30s") })
	f.deleteNode()
	next := f.nodes[1]
	next.restart(75).wantSaid("held by " + f.name)
	f.admin(0, "rollout", "release", f.name)
	next.proxy.Reset(nil)
	next.restart(75)
	f.wantHolders(next)
}
