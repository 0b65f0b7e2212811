package pods

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

// refreshed is when the revision of these tests became current.
var refreshed = time.Date(2026, 3, 2, 10, 15, 4, 250e6, time.UTC)

type change func(*pod)

// testPod gives a Ready pod of the ReplicaSet "web". It mounts /agent/bin, and
// started an hour before the refresh.
func testPod(name string, changes ...change) *pod {
	p := &pod{
		namespace: "shop", name: name, uid: types.UID("uid-" + name), restartPolicy: corev1.RestartPolicyAlways,
		phase: corev1.PodRunning, ready: true, createdAt: refreshed.Add(-time.Hour), startedAt: refreshed.Add(-time.Hour),
	}
	for _, apply := range append([]change{ownedBy("ReplicaSet", "web"), mounting("/agent/bin")}, changes...) {
		apply(p)
	}
	return p
}

func ownedBy(kind, name string) change {
	return func(p *pod) { p.controller, p.hasOwner = controller{kind, name, types.UID(name)}, true }
}

func startedAt(at time.Time) change {
	return func(p *pod) { p.createdAt, p.startedAt, p.starts = at, at, []time.Time{at} }
}
func inPhase(phase corev1.PodPhase) change { return func(p *pod) { p.phase, p.ready = phase, false } }

// testPath knows a snap's folder, which the layout watches, and two that the operator has listed.
func testPath(name string) hostPath {
	paths := newPathMatcher(Node{
		HostPaths: []string{"/snap/k/current", "/snap/k/7", "/agent", "/snap/k/current/listed"}, DefaultPaths: []string{"/snap/k/current", "/snap/k/7"},
	})
	paths.revisions = []string{"/snap/k/7"}
	return paths.match(name)
}

func mounting(path string) change { return func(p *pod) { p.hostPaths = []hostPath{testPath(path)} } }

// holding adds a mount that a running container has.
func holding(path string, status mounts.Status) change {
	return func(p *pod) {
		p.hostPaths = append(p.hostPaths, testPath(path))
		p.findings = append(p.findings, mounts.Finding{HostPath: path, Volume: path, Status: status, Reason: "seen"})
	}
}

func bare(p *pod)     { p.controller, p.hasOwner = controller{}, false }
func mirror(p *pod)   { p.mirror = true }
func optedOut(p *pod) { p.optedOut = true }
func notReady(p *pod) { p.ready = false }
func terminating(p *pod) {
	p.terminating, p.deletedAt, p.graceEnds = true, refreshed, refreshed.Add(30*time.Second)
}

func setOf(pods ...*pod) podSet {
	set := podSet{}
	for _, p := range pods {
		set[p.uid] = p
	}
	return set
}

// roundOf gives a round that an earlier pass began with these targets.
func roundOf(targets ...*pod) *Round {
	round := &Round{Since: refreshed}
	round.addTargets(targets, refreshed, Evict, removeAll)
	round.begun = true
	return round
}

func removeAll(*pod) choice { return remove("chosen") }

// wantChoice compares a choice with "remove: REASON", "wait: REASON", "skip: REASON" or "".
func wantChoice(t *testing.T, name string, got choice, want string) {
	t.Helper()
	text := map[bool]string{true: "remove: ", false: "skip: "}[got.remove] + got.reason
	if got == (choice{}) {
		text = ""
	} else if got.waits != "" {
		text = "wait: " + got.waits
	}
	if text != want {
		t.Errorf("%s: got %q, want %q", name, text, want)
	}
}

// need is how whyNotNeeded's answer begins.
type need string

const (
	needsRestart need = ""
	needsNone    need = notNeeded
	cannotTell   need = notKnown
)

func wantNeed(t *testing.T, name string, rule restartRule, p *pod, want need) {
	t.Helper()
	if why := rule.whyNotNeeded(p); !strings.HasPrefix(why, string(want)) || (why == "") != (want == needsRestart) {
		t.Errorf("%s: got %q, want %q", name, why, want)
	}
}
