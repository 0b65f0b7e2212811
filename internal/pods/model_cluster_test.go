package pods

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

// model is a small cluster in which plan runs. It knows the truth about each pod, which
// plan can only work out, and fails the test when a promise is broken.
type model struct {
	*testing.T
	random *rand.Rand
	now    time.Time
	nodes  []*modelNode
	// limit is 0 if there is no policy.
	limit  int
	paused bool
	slots  map[string]string
	// faults lets requests be lost, and commands be killed.
	faults bool
	uids   int
	log    []string
	counts map[string]int
}

type modelNode struct {
	name string
	pods []*modelPod
	// change counts the changes of revision. A pod that starts under a bad revision never gets well.
	change, revision int
	since            time.Time
	periods          map[int][]Period
	marker           bool
	record           Record
	status           Status
	commands         [2]*modelCommand

	// offset is how wrong the node's clock is.
	offset                                      time.Duration
	seesMounts, tainted, cordoned, budget, gone bool
	// clockWasWrong and recordWasLost say which promises no program could keep.
	clockWasWrong, recordWasLost bool
}

// modelPod is one replica, through all the pods that it has.
type modelPod struct {
	kind, controller string
	// pod is nil between one pod and the next.
	pod *pod
	// change and revision are the node's when the pod started.
	change, revision int
	// evictedFor is the last change for which we evicted this replica.
	evictedFor int
	// down is set from our eviction until a replacement is well. due is when something next happens to it.
	down bool
	due  time.Time
}

const (
	// A pod of neverReady does not become Ready. One of crashes is Ready, and restarts every few seconds.
	neverReady = 3
	crashes    = 4
	minReady   = 30 * time.Second
)

func newModel(t *testing.T, seed uint64, counts map[string]int) *model {
	m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), now: refreshed, slots: map[string]string{}, faults: true, counts: counts}
	m.limit = m.random.IntN(3)
	for i := range 3 {
		n := &modelNode{name: fmt.Sprint("node-", i), revision: 1, since: m.now.Add(-time.Minute), periods: map[int][]Period{}, seesMounts: m.chance(2)}
		for _, owner := range [][2]string{{"DaemonSet", "cni"}, {"StatefulSet", "db"}, {"StatefulSet", "db"}, {"ReplicaSet", "web"}, {"Workflow", "once"}} {
			p := &modelPod{kind: owner[0], controller: owner[1]}
			m.create(n, p)
			p.pod.ready, n.pods = true, append(n.pods, p)
		}
		m.nodes = append(m.nodes, n)
	}
	m.pass(2 * time.Second)
	return m
}

func (m *model) chance(oneIn int) bool { return m.random.IntN(oneIn) == 0 }

func (m *model) note(format string, args ...any) {
	m.log = append(m.log, m.now.Format("15:04:05 ")+fmt.Sprintf(format, args...))
}

func (m *model) fail(format string, args ...any) {
	m.Helper()
	m.Fatalf("%s\nwith a limit of %d, after:\n%s", fmt.Sprintf(format, args...), m.limit, strings.Join(m.log[max(0, len(m.log)-40):], "\n"))
}

func (m *model) clock(n *modelNode) time.Time { return m.now.Add(n.offset) }

func (m *model) create(n *modelNode, p *modelPod) {
	m.uids++
	p.pod = testPod(fmt.Sprint(p.controller, "-", m.uids), ownedBy(p.kind, p.controller), mounting("/snap/k/current"),
		startedAt(m.clock(n).Truncate(time.Second)), notReady)
	p.pod.createdAt, p.pod.pinned = m.now.Truncate(time.Second), p.kind == "DaemonSet"
	if p.kind == "Workflow" {
		p.pod.restartPolicy = corev1.RestartPolicyNever
	}
	p.change, p.revision, p.due = n.change, n.revision, m.soon()
}

func (m *model) soon() time.Time { return m.now.Add(time.Duration(1+m.random.IntN(8)) * time.Second) }

// pass lets the kubelets and the controllers work for a while.
func (m *model) pass(d time.Duration) {
	for end := m.now.Add(d); m.now.Before(end); m.now = m.now.Add(time.Second) {
		for _, n := range m.nodes {
			for _, p := range n.pods {
				if !p.due.After(m.now) {
					m.advance(n, p)
				}
			}
		}
	}
}

func (m *model) advance(n *modelNode, p *modelPod) {
	switch {
	case p.pod == nil && p.kind == "DaemonSet" && !n.tainted, p.pod != nil && p.pod.terminating && p.kind == "StatefulSet":
		m.create(n, p)
	case p.pod == nil:
	case p.pod.terminating && p.kind == "ReplicaSet" && m.chance(3):
		p.pod, p.down = nil, false // It comes back on another node.
	case p.pod.terminating && p.kind == "ReplicaSet":
		m.create(n, p)
	case p.pod.terminating:
		p.pod, p.due = nil, m.soon()
	case p.revision == neverReady:
	case p.revision == crashes:
		p.pod.ready, p.pod.restarts, p.due = true, p.pod.restarts+1, m.soon()
	default:
		p.pod.ready, p.down = true, false
	}
}

// refresh makes a revision current. Nothing starts in the same second.
func (m *model) refresh(n *modelNode, revision int) {
	m.now = m.now.Add(2 * time.Second)
	m.note("%s: revision %d", n.name, revision)
	n.periods[n.revision] = append(n.periods[n.revision], Period{n.since, m.clock(n)})
	n.change, n.revision, n.since, n.marker = n.change+1, revision, m.clock(n), true
	m.now = m.now.Add(2 * time.Second)
}

// view is what the API server and /proc show of a node's pods.
func (n *modelNode) view() podSet {
	set := podSet{}
	for _, p := range n.pods {
		if p.pod == nil {
			continue
		}
		seen := *p.pod
		if n.seesMounts {
			status := map[bool]mounts.Status{true: mounts.Fresh, false: mounts.Stale}[p.revision == n.revision]
			seen.findings = []mounts.Finding{{HostPath: "/snap/k/current", Status: status}}
		}
		set[seen.uid] = &seen
	}
	return set
}

// isDown leaves out a pod that only crashes now and then, if the node could not have timed it.
func (n *modelNode) isDown(p *modelPod) bool {
	return p.down && (p.pod == nil || !p.pod.ready || p.pod.terminating || !n.clockWasWrong && !n.recordWasLost)
}

// evict is the API server's side of an eviction, and checks the promises.
func (m *model) evict(n *modelNode, uid types.UID, trial bool) reply {
	i := slices.IndexFunc(n.pods, func(p *modelPod) bool { return p.pod != nil && p.pod.uid == uid })
	switch {
	case i < 0:
		return missing
	case n.pods[i].pod.terminating:
		return accepted
	case n.budget && n.pods[i].controller == "db":
		return notNow
	case trial:
		return accepted
	}
	p := n.pods[i]
	m.note("%s: %s is evicted", n.name, p.pod.name)
	_, holds := m.slots[n.name]
	siblingDown := slices.ContainsFunc(n.pods, func(other *modelPod) bool {
		return other != p && other.controller == p.controller && other.down && (!other.pod.ready || other.pod.terminating) && other.pod.restarts == 0
	})
	switch {
	case p.evictedFor == n.change && (!n.clockWasWrong || !n.recordWasLost):
		m.fail("%s is restarted twice", p.pod)
	case p.revision == n.revision && !n.clockWasWrong:
		m.fail("%s is not stale", p.pod)
	case p.kind == "Workflow" || p.kind == "DaemonSet" && n.tainted:
		m.fail("%s cannot come back", p.pod)
	case siblingDown && p.pod.ready && !n.recordWasLost:
		m.fail("%s goes while its sibling is down", p.pod)
	case m.limit > 0 && !holds:
		m.fail("%s goes without a slot", p.pod)
	}
	p.evictedFor, p.down, p.due = n.change, true, m.soon()
	p.pod.terminating, p.pod.evicted, p.pod.deletedAt, p.pod.graceEnds = true, true, m.now.Truncate(time.Second), m.now.Add(time.Minute)
	down := slices.DeleteFunc(slices.Clone(m.nodes), func(n *modelNode) bool { return !slices.ContainsFunc(n.pods, n.isDown) })
	if m.limit > 0 && len(down) > m.limit {
		m.fail("%d nodes have a pod down, and the slots are %q", len(down), slices.Sorted(maps.Keys(m.slots)))
	}
	m.counts["evictions"]++
	return accepted
}
