package e2e_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWaitEndsWhenTheReplacementIsReady(t *testing.T) {
	w := newWorld(t)
	w.workload("DaemonSet", "cni", 1)
	stale := w.awaitReady(1)
	w.breakReplacements()
	w.beginRound()
	w.interrupt("is not Ready", "pods", "restart", "--if-pending", "--wait").wantSaid("not done: replacement")
	w.wantMarker(true)
	w.restart(0) // With no limit and no --wait, the round ends when the old pod is gone.

	waiting := w.command("pods", "restart", "--if-pending", "--wait", "--timeout", "1h").start()
	waiting.awaitSaid("is not Ready")
	w.start(w.awaitPending())
	waiting.wantExit(0)
	w.wantRestartedOnce(0, stale)
	w.proxy.Reset(nil)
	w.restart(0, "--wait")
	if requests := w.proxy.Requests(); len(requests) > 0 {
		t.Errorf("with nothing to wait for, it sent %v", requests)
	}
}

func TestAReplacementIsReportedUntilItIsReady(t *testing.T) {
	w := newWorld(t)
	w.workload("DaemonSet", "cni", 1)
	w.awaitReady(1)
	w.breakReplacements()
	w.upgrade()
	w.refresh()
	w.wantMarker(false)
	name := w.awaitPending()

	metrics := filepath.Join(w.root, "metrics.prom")
	fleet := []string{"fleet", "--check", "-l", "kubernetes.io/hostname=" + w.name}
	w.run(0, "status").wantSaid("replacement " + w.name + "/" + name + " is not Ready")
	w.doctor(0).want("restart", "warn", name)
	w.doctor(0).want("rollout", "skip", "no limit")
	w.run(0, "refresh", "--metrics-file", metrics)
	w.admin(1, fleet...).wantSaid("replacement not Ready: " + w.name + "/" + name)
	var events corev1.EventList
	w.do(http.MethodGet, "/api/v1/events?fieldSelector=reason=ReplacementPending,involvedObject.name="+w.name, nil, &events)
	if len(events.Items) != 1 || !strings.Contains(w.read(metrics), "hook_sync_replacements_not_ready 1") {
		t.Errorf("there are %d Events, and the metrics are\n%s", len(events.Items), w.read(metrics))
	}

	w.start(name)
	if c := w.run(0, "status"); c.lacks("not Ready") == nil {
		c.fatalf("the replacement is Ready")
	}
	w.refresh()
	w.admin(0, fleet...)
	w.wantQuiet("refresh")
}

func TestDrainNamesAReplacementThatComesBack(t *testing.T) {
	w := newWorld(t)
	tolerant := func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
	w.pod("typha-a", ownedBy("Agent", "typha"), tolerant)
	w.onRemoval(func(*http.Request) { w.pod("typha-b", ownedBy("Agent", "typha"), tolerant) })
	w.run(0, "node", "drain", "-o", "json").
		wantPods(map[string]string{"typha-a": "evict done", "typha-b": "skip: tolerates the cordon"}).
		wantSaid("warning: replacement " + w.name + "/typha-b")
}

func TestABudgetThatCanNeverAllowAnEvictionIsNamedAsSuch(t *testing.T) {
	w := newWorld(t)
	w.workload("DaemonSet", "cni", 1)
	stale := w.awaitReady(1)
	w.apply(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: one-at-a-time, namespace: NAME}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: cni}}}
`)
	w.beginRound()
	w.restart(75).wantPods(map[string]string{stale[0].Name: "evict blocked: can never allow an eviction"}).wantSaid("one-at-a-time")
}
