package pods

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// refreshed is when the revision of these tests became current.
var refreshed = time.Date(2026, 3, 2, 10, 15, 4, 250e6, time.UTC)

type change func(*pod)

// testPod gives a Ready pod of the ReplicaSet "web". It mounts /agent/bin, and
// started an hour before the refresh.
func testPod(name string, changes ...change) *pod {
	p := &pod{
		namespace: "shop", name: name, uid: types.UID("uid-" + name), hostPaths: []string{"/agent/bin"},
		phase: corev1.PodRunning, ready: true, createdAt: refreshed.Add(-time.Hour), startedAt: refreshed.Add(-time.Hour),
	}
	for _, apply := range append([]change{ownedBy("ReplicaSet", "web")}, changes...) {
		apply(p)
	}
	return p
}

func ownedBy(kind, name string) change {
	return func(p *pod) { p.controller, p.hasOwner = controller{kind, name, types.UID(name)}, true }
}

func startedAt(at time.Time) change        { return func(p *pod) { p.createdAt, p.startedAt = at, at } }
func inPhase(phase corev1.PodPhase) change { return func(p *pod) { p.phase, p.ready = phase, false } }
func mounting(path string) change          { return func(p *pod) { p.hostPaths = []string{path} } }

func bare(p *pod)      { p.controller, p.hasOwner = controller{}, false }
func mirror(p *pod)    { p.mirror = true }
func optedOut(p *pod)  { p.optedOut = true }
func notReady(p *pod)  { p.ready = false }
func finalized(p *pod) { p.finalizers = []string{"example.com/hold"} }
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

func namesOf(pods []*pod) string {
	var names []string
	for _, p := range pods {
		names = append(names, p.name)
	}
	return strings.Join(names, " ")
}

// roundOf gives a round that an earlier pass began with these targets.
func roundOf(targets ...*pod) *Round {
	round := &Round{Since: refreshed, now: refreshed.Add(time.Hour)}
	round.addTargets(targets, Evict, removeAll)
	round.resumed = true
	return round
}

func removeAll(*pod) choice { return remove("chosen") }

// wantChoice compares a choice with "remove: REASON", "skip: REASON" or "".
func wantChoice(t *testing.T, name string, got choice, want string) {
	t.Helper()
	text := map[bool]string{true: "remove: ", false: "skip: "}[got.remove] + got.reason
	if got == (choice{}) {
		text = ""
	}
	if text != want {
		t.Errorf("%s: got %q, want %q", name, text, want)
	}
}
