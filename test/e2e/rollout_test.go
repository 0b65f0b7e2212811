package e2e_test

import (
	"net/http"
	"path/filepath"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

// A policy holds for a whole cluster, so these tests take turns in a lab of their own.
func TestRollout(t *testing.T) {
	l := ownLab(t, lab.Options{})
	for name, test := range map[string]func(*testing.T, *lab.Lab){
		"keeps the limit":         rolloutKeepsTheLimit,
		"stops a bad upgrade":     rolloutStopsABadUpgrade,
		"takes no idle slot":      rolloutTakesNoIdleSlot,
		"pause":                   rolloutPauses,
		"bad policy":              rolloutWaitsForABadPolicy,
		"second refresh":          rolloutKeepsItsSlotForASecondRefresh,
		"by hand":                 rolloutLimitsARestartByHand,
		"by hand on another node": rolloutTakesNoSlotForAnotherNodeMeanwhile,
		"without the record":      rolloutKeepsItsSlotFromARestartWithoutTheRecord,
		"released in mid-pass":    rolloutNoticesAReleaseBeforeTheNextEviction,
		"two packages":            rolloutSharesANodesSlotBetweenPackages,
		"race for the last slot":  rolloutGivesTheLastSlotToOneNode,
		"passes in one process":   rolloutReleasesInALaterPassOfOneProcess,
		"switched off midway":     rolloutReleasesWhenTheRestartIsSwitchedOff,
		"opted out while waiting": rolloutChoosesAgainAfterTheWait,
		"another namespace":       rolloutKeepsItsSlotForAnotherNamespace,
		"bad policy for a holder": rolloutLooksAfterItsSlotUnderABadPolicy,
		"dry run with no slot":    rolloutDryRunSaysThatNothingWouldChange,
		"deleted node":            rolloutFreesOnlyTheSlotOfADeletedNode,
		"control plane":           rolloutHoldsOnAControlPlane,
		"a later crash":           rolloutWaitsForPodsToStayUp,
		"a later round":           rolloutNeedsANewSlotForALaterRound,
		"a later round's dry run": rolloutDryRunKnowsThatALaterRoundNeedsANewSlot,
		"edited restart hook":     rolloutReleasesWhenTheRestartBecomesTheOperators,
		"advice after a revert":   rolloutNeverAdvisesTheRevertedRevision,
		"failed hook":             rolloutStopsForAFailedHook,
		"real request":            rolloutSendsOneRealRequest,
		"window":                  rolloutKeepsToItsWindow,
		"service account":         rolloutLimitsAServiceAccount,
		"the release's policy":    rolloutWorksWithTheReleasesPolicy,
		"least rights":            rolloutGrantsTheLeast,
		"faults at any request":   rolloutOutlastsFaults,
		"a wait is no warning":    refreshWaitsForASlotWithoutAWarning,
	} {
		t.Run(name, func(t *testing.T) { test(t, l) })
	}
	// This comes last. While its watches recover, the DaemonSet controller can miss the whole
	// life of a pod that it has made, and then makes no other for five minutes.
	t.Run("starting server", func(t *testing.T) { rolloutWaitsForAServerThatStarts(t, l) })
}

func rolloutKeepsTheLimit(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 6, 2)
	var nodes errgroup.Group
	for _, w := range f.nodes {
		nodes.Go(func() error { return w.finish() })
	}
	f.check(nodes.Wait())
	for _, w := range f.nodes {
		w.wantMarker(false)
		w.wantRestartedOnce(0, f.stale[w])
	}
	f.admin(0, "rollout", "status", "--check").wantSaid("0 of 2 slots in use")
}

func rolloutGivesTheLastSlotToOneNode(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	slow, fast := f.nodes[0], f.nodes[1]
	fast.breakReplacements()
	overtake := stdsync.OnceFunc(func() { fast.command("pods", "restart", "--if-pending").start().wait() })
	f.watch(slow, func(_ int, x exchange) bool {
		if x.Method == http.MethodPut {
			overtake()
		}
		return false
	})
	slow.restart(75, "--cordon").wantSaid("held by " + fast.name)
	slow.wantCordon(false)
	f.wantHolders(fast)
}

func rolloutStopsABadUpgrade(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	bad, next := f.nodes[0], f.nodes[1]
	bad.breakReplacements()
	bad.restart(75).wantSaid("keeps its rollout slot", `"slot": "held"`)
	replacement := bad.name + "/" + bad.awaitPending()
	bad.restart(75).wantSaid(replacement)
	bad.wantMarker(true)
	f.setLimit(1) // Applying the objects again keeps the slot.
	f.admin(1, "rollout", "status", "--check").wantSaid(bad.name + "  ")
	f.admin(0, "rollout", "status").wantSaid(replacement + " is not Ready")

	before := next.files()
	next.run(0, "pods", "restart", "--if-pending", "--dry-run").wantSaid("No pod would be restarted yet: waiting for a slot, held by " + bad.name)
	next.restart(75, "--dry-run=server").wantSaid("waiting for a slot")
	if next.files() != before {
		t.Error("a dry run wrote a file")
	}
	next.restart(75, "--cordon").wantSaid("waiting for a slot, held by "+bad.name, `"changed": false`)
	next.run(75, "kill-host-pods", "--with-snap-data-mounts", "--", "-A").wantSaid("waiting for a slot")
	if next.writes() > 0 {
		t.Errorf("a node with no slot sent %v", next.proxy.Requests())
	}
	f.watch(next, nil)
	next.restart(75).wantPods(map[string]string{f.stale[next][0].Name: "evict waiting: held by " + bad.name})
	if requests := next.proxy.Requests(); len(requests) > 2 {
		t.Errorf("a waiting pass sent %v", requests)
	}

	metrics := filepath.Join(f.root, "metrics.prom")
	for w, gauge := range map[*world]string{bad: "replacements_not_ready 1", next: "restart_waiting_for_slot 1"} {
		w.write(w.mount("1/default-hooks", restartHook), w.read("../../default-hooks/"+restartHook))
		w.run(0, "refresh", "--metrics-file", metrics)
		if text := w.read(metrics); !strings.Contains(text, "hook_sync_"+gauge) {
			t.Errorf("the metrics lack %q:\n%s", gauge, text)
		}
	}
	bad.admin(1, "fleet", "--check", "-l", "kubernetes.io/hostname="+bad.name).wantSaid("replacement not Ready: " + replacement)
	next.admin(0, "fleet", "--check", "-l", "kubernetes.io/hostname="+next.name).wantSaid("waiting for a slot")
	next.run(0, "status").wantSaid("waiting for a slot, held by " + bad.name)
	next.doctor(0).want("rollout", "ok", "at most 1 node")
	bad.doctor(0).want("restart", "warn", replacement)

	f.admin(0, "rollout", "release", bad.name, "--dry-run").wantSaid("would have released")
	f.wantHolders(bad)
	f.admin(0, "rollout", "release", bad.name).wantSaid("Released")
	f.admin(0, "rollout", "release", bad.name, "-o", "json").wantSaid(`"changed": false`)
	bad.restart(0)
	bad.run(0, "status").wantSaid(replacement)
	f.wantHolders()
	f.check(next.finish())
	next.wantRestartedOnce(0, f.stale[next])
}

func rolloutTakesNoIdleSlot(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	blocked, idle := f.nodes[0], f.nodes[1]
	blocked.budget("strict", "cni")
	blocked.restart(75).wantSaid("budget strict", `"slot": "released"`) // It gets one real request.
	f.watch(blocked, nil)
	blocked.restart(75).wantSaid("budget strict")
	idle.restart(0, "--host-path", "/elsewhere")
	for _, w := range f.nodes {
		if w.count(func(r lab.Request) bool { return r.Method == http.MethodPut }) > 0 {
			t.Errorf("%s took a slot: %v", w.name, w.proxy.Requests())
		}
	}

	// A node whose other pods are blocked gives the slot back once the first is replaced.
	blocked.do(http.MethodDelete, blocked.budgetPath("strict"), nil, nil)
	blocked.pod("db")
	blocked.budget("db", "db")
	blocked.beginRound()
	f.eventually(func() error { return blocked.restart(75).lacks(`"slot": "released"`) })
	f.wantHolders()
}

func rolloutPauses(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.admin(0, "rollout", "pause", "--dry-run", "-o", "json").wantSaid(`"changed": true`)
	f.admin(0, "rollout", "status", "--check")
	f.admin(0, "rollout", "pause").wantSaid("Paused")
	f.setLimit(2)
	f.admin(0, "rollout", "pause").wantSaid("paused already")
	f.admin(1, "rollout", "status", "--check").wantSaid("is paused")
	f.restart(75).wantSaid("paused")
	f.write(f.mount("1/default-hooks", restartHook), f.read("../../default-hooks/"+restartHook))
	f.run(0, "sync")
	f.doctor(0).want("rollout", "warn", "the rollout is paused")
	f.admin(0, "rollout", "resume").wantSaid("Resumed")
	f.restart(0, "--wait").wantSaid(`"slot": "released"`, `"changed": true`)
	f.wantRestartedOnce(0, f.stale[f.world])
}

func rolloutWaitsForABadPolicy(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.do(http.MethodPatch, policyPath, `{"data":{"maxNodes":"two"}}`, nil)
	for range 2 {
		f.restart(75).wantSaid(`maxNodes must be a whole number`, "kubectl edit")
	}
	f.admin(2, "rollout", "status").wantSaid("maxNodes")
	f.setLimit(1)
	f.watch(f.world, func(_ int, x exchange) bool {
		if isRollout(x.Request) {
			refuse(x.reply, http.StatusInternalServerError, metav1.StatusReasonInternalError)
		}
		return isRollout(x.Request)
	})
	f.beginRound()
	f.restart(75).wantSaid("the proxy says")
	f.watch(f.world, nil)
	f.do(http.MethodDelete, slotsPath, nil, nil)
	f.restart(75).wantSaid("hook-sync-rollout-slots", "rollout init")
	if len(f.node.Removed()) > 0 {
		t.Fatal("a pod was evicted")
	}

	f.do(http.MethodDelete, policyPath, nil, nil)
	f.admin(0, "rollout", "status", "--check").wantSaid("no limit")
	f.admin(2, "rollout", "pause").wantSaid("no rollout policy")
	f.restart(0)
	f.wantRestartedOnce(0, f.stale[f.world])
}

func rolloutKeepsItsSlotForASecondRefresh(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	f.breakReplacements()
	f.restart(75)
	replacement := f.awaitPending()
	f.switchTo("2", time.Now()) // This round has no pod to restart.
	f.setMarker()
	f.restart(75).wantSaid(replacement)
	f.nodes[1].restart(75).wantSaid("waiting for a slot")
	f.start(replacement)
	f.restart(0).wantSaid(`"slot": "released"`)
	f.wantHolders()
}

func rolloutLimitsARestartByHand(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	first, second := f.nodes[0], f.nodes[1]
	first.restart(0, "--host-path", "/elsewhere") // This ends the round, so no pass will follow.
	first.breakReplacements()
	first.interrupt("is not Ready", "pods", "restart")
	f.wantHolders(first)

	waiting := second.command("pods", "restart", "--timeout", "1h").start()
	waiting.awaitSaid("waiting for a slot, held by " + first.name)
	first.start(first.awaitPending())
	first.write(first.mount("1/default-hooks/other.d/hook"), "#!/bin/sh\n")
	first.refresh() // As the daemon does, it gives the slot back.
	waiting.wantExit(0)
	f.wantHolders()
}

func rolloutSharesANodesSlotBetweenPackages(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	f.breakReplacements()
	f.restart(75)
	f.pod("agent", mounting("/opt/agent"))
	f.run(0, "pods", "restart", "--state", f.root+"/other", "--host-path", "/opt/agent")
	f.wantHolders(f.world)
	f.start(f.awaitPending())
	f.restart(0)
	f.wantHolders()
}

func rolloutNoticesAReleaseBeforeTheNextEviction(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	web := ownedBy("Agent", "web")
	f.pod("web-a", web)
	f.pod("web-b", web)
	takeAway := stdsync.OnceFunc(func() {
		f.admin(0, "rollout", "pause")
		f.admin(0, "rollout", "release", f.name)
	})
	f.onRemoval(func(r *http.Request) {
		if !r.URL.Query().Has("dryRun") {
			takeAway()
		}
	})
	f.restart(75, "-l", "app in (web-a,web-b)").wantPods(map[string]string{"web-a": "evict done", "web-b": "evict waiting: paused"})
}

func rolloutGrantsTheLeast(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 1, 1)
	node, all := l.ClientFor(l.CA.Node(f.name)), filepath.Dir(policyPath)
	policy := &corev1.ConfigMap{}
	f.check(node.Do(t.Context(), http.MethodGet, policyPath, nil, policy))
	for name, err := range map[string]error{
		"update the policy": node.Do(t.Context(), http.MethodPut, policyPath, policy, nil),
		"patch the policy":  node.Do(t.Context(), http.MethodPatch, policyPath, `{"data":{"maxNodes":"9"}}`, nil),
		"delete the policy": node.Do(t.Context(), http.MethodDelete, policyPath, nil, nil),
		"delete the slots":  node.Do(t.Context(), http.MethodDelete, slotsPath, nil, nil),
		"list Leases":       node.Do(t.Context(), http.MethodGet, leasesPath, nil, nil),
		"list ConfigMaps":   node.Do(t.Context(), http.MethodGet, all, nil, nil),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("a node tried to %s: %v", name, err)
		}
	}
	f.run(2, "rollout", "pause", "--kubeconfig", f.node.Kubeconfig).wantSaid("forbidden")
}

// Each fault strikes one request of a node's pass, and in the next round the next
// request. After each, a second node tries to restart before the first may carry on.
func rolloutOutlastsFaults(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	first, second := f.nodes[0], f.nodes[1]
	for name, strike := range map[string]func(exchange){
		"killed before it": func(x exchange) { x.kill() },
		"killed after it":  func(x exchange) { x.loseReply(); x.kill() },
		"500":              func(x exchange) { refuse(x.reply, 500, metav1.StatusReasonInternalError) },
		"reply lost":       func(x exchange) { x.loseReply(); panic(http.ErrAbortHandler) },
	} {
		for at, struck := 0, true; struck; at++ {
			removed := map[*world]int{}
			for _, w := range f.nodes {
				f.stale[w], removed[w] = w.awaitReady(1), len(w.node.Removed())
				w.beginRound()
			}
			pass, started := first.command("pods", "restart", "--if-pending", "--wait"), make(chan struct{})
			var hit atomic.Bool
			f.watch(first, func(n int, x exchange) bool {
				<-started
				if n == at {
					hit.Store(true)
					t.Logf("%s, request %d: %s %s", name, n, x.Method, x.URL)
					x.kill = func() { _ = pass.Process.Kill() }
					strike(x)
				}
				return n == at
			})
			pass.start()
			close(started)
			if status := pass.wait(); status != 0 && status != -1 {
				pass.fatalf("exit status %d", status)
			}
			f.watch(first, nil)
			second.command("pods", "restart", "--if-pending", "--wait").start().wait()
			for _, w := range f.nodes {
				f.check(w.finish("--wait"))
				w.wantRestartedOnce(removed[w], f.stale[w])
			}
			f.wantHolders()
			struck = hit.Load()
			if !struck && at < 10 {
				t.Fatalf("the pass had only %d requests", at)
			}
		}
	}
}
