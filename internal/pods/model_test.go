package pods

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/rollout"
)

var modelSeeds = flag.Uint64("seeds", 150, "how many histories TestModel tries")

// modelCommand is one "pods restart --if-pending". Its steps are those of command.step.
type modelCommand struct {
	request
	world  world
	change int
}

func (m *model) newCommand(n *modelNode, dryRun DryRun) *modelCommand {
	c := &modelCommand{
		request: request{Options: Options{Concurrency: 1 + m.random.IntN(4), Timeout: time.Minute, DryRun: dryRun}, scope: noPods},
		world:   world{node: n.name, last: n.status, answers: map[types.UID]answer{}, selected: []*pod{}, pods: n.view()},
		change:  n.change,
	}
	if n.marker {
		c.scope, c.endsRound, c.wantsCordon, c.wait = roundsPods, true, m.chance(3), m.chance(3)
		c.world.selected = c.world.pods.sorted()
		c.world.change = &Change{Key: fmt.Sprint(n.change), Since: n.since, Earlier: n.periods[n.revision]}
	}
	return c
}

func (m *model) rolloutOf(n *modelNode) rollout.State {
	s := rollout.State{Limited: m.limit > 0, Policy: rollout.Policy{MaxNodes: m.limit, MinReady: minReady, Paused: m.paused}, SlotsRead: true}
	if m.faults && m.chance(30) {
		return rollout.State{Limited: true, Err: errors.New("the API server is starting")}
	}
	s.WaitingFor, s.Holds = m.slots[n.name]
	s.Others = slices.DeleteFunc(slices.Sorted(maps.Keys(m.slots)), func(name string) bool { return name == n.name })
	return s
}

// decide observes and plans. The command's watch may lag behind.
func (m *model) decide(n *modelNode, c *modelCommand) decision {
	w := &c.world
	w.now, w.serverNow, w.rollout = m.clock(n), m.now, m.rolloutOf(n)
	w.pending, w.taints, w.cordon = n.marker && c.change == n.change, nil, cordon{}
	c.ending = c.ending || c.change != n.change
	if n.tainted {
		w.taints = []corev1.Taint{{Key: "broken", Effect: corev1.TaintEffectNoSchedule}}
	}
	if n.cordoned {
		w.cordon.owner = byRestart
	}
	if m.faults && m.chance(3) {
		for uid, p := range w.pods {
			p.terminating = p.terminating || w.answers[uid].removed()
		}
		if d := plan(*w, n.record, c.request); !d.needsNewList {
			return d
		}
	}
	w.pods = n.view()
	return plan(*w, n.record, c.request)
}

// step reports whether the command goes on. A kill can come before any action.
func (m *model) step(n *modelNode, c *modelCommand) (goesOn bool) {
	before := fmt.Sprintf("%+v %+v", n.record, n.record.Round)
	d := m.decide(n, c)
	if fmt.Sprintf("%+v %+v", n.record, n.record.Round) != before {
		m.fail("plan has changed its input")
	}
	n.record, c.world.last = d.record, d.status
	for _, a := range d.actions {
		if m.faults && m.chance(25) {
			m.note("%s: killed", n.name)
			m.counts["kills"]++
			return false
		}
		m.act(n, c, a)
	}
	n.status = d.status
	return len(d.actions) > 0 || d.worthWaiting
}

func (m *model) act(n *modelNode, c *modelCommand, a action) {
	w := &c.world
	switch a.verb {
	case tryRemoval, removePod:
		r, trial := unclear, a.verb == tryRemoval
		if !m.faults || !m.chance(15) {
			r = m.evict(n, a.pod.uid, trial)
		}
		if m.faults && m.chance(15) {
			r = unclear
		}
		if w.answers[a.pod.uid] = w.answers[a.pod.uid].then(r, "so says the server", trial, m.clock(n)); w.answers[a.pod.uid].isOpen() {
			w.pods = n.view()
		}
	case checkCordon:
		w.cordonUse = cordonChecked
	case setCordon:
		w.cordonUse, n.cordoned = cordonHeld, true
	case liftCordon:
		w.cordonUse, n.cordoned = cordonLeft, false
	case takeSlot:
		if m.paused || len(m.slots) >= m.limit {
			m.fail("%s takes a slot that is not free", n.name)
		}
		m.note("%s: takes a slot", n.name)
		m.slots[n.name] = ""
		m.counts["slots"]++
	case reportSlot:
		m.slots[n.name] = w.last.SlotHeldFor
	case releaseSlot:
		m.note("%s: gives its slot back", n.name)
		delete(m.slots, n.name)
	case clearMarker:
		n.marker, w.markerDone = false, true
	}
}

// work takes one step of one of a node's commands, and starts one if there is none.
func (m *model) work(n *modelNode, which int) {
	if n.commands[which] == nil && (n.marker || n.record.needsFollowUp()) {
		n.commands[which] = m.newCommand(n, RealRun)
	}
	if c := n.commands[which]; c != nil && !n.gone && !m.step(n, c) {
		n.commands[which] = nil
	}
}

func (m *model) somethingHappens() {
	n := m.nodes[m.random.IntN(len(m.nodes))]
	switch roll := m.random.IntN(200); {
	case roll < 4:
		m.refresh(n, (n.revision+m.random.IntN(3))%4+1) // Often that is a revert.
	case roll < 6:
		n.marker = true
	case roll < 8:
		n.budget = !n.budget
	case roll < 10:
		n.tainted = !n.tainted
	case roll < 12:
		n.gone = !n.gone && m.chance(2) // The node is cut off.
	case roll < 13:
		m.paused = !m.paused
	case roll < 15:
		n.status = Status{}
	case roll < 16 && m.chance(4):
		n.offset, n.clockWasWrong = time.Duration(m.random.IntN(3)-1)*time.Hour, true
		m.note("%s: the clock is off by %s", n.name, n.offset)
	// Nothing could show that a DaemonSet's pod is missing, once the record of it is lost.
	case roll < 17 && m.chance(4) && n.pods[0].pod != nil && !n.pods[0].pod.terminating:
		n.record, n.recordWasLost, n.marker, n.commands = Record{}, true, true, [2]*modelCommand{}
		m.note("%s: the record is lost", n.name)
	case roll < 19 && n.commands[0] != nil:
		n.commands[0].ending = true
	case roll < 60:
		m.pass(time.Duration(1+m.random.IntN(5)) * time.Second)
	default:
		m.work(n, m.random.IntN(2))
	}
}

// settle runs passes with no fault until every node is done.
func (m *model) settle() {
	for range 400 {
		m.pass(2 * time.Second)
		for _, n := range m.nodes {
			m.work(n, 0)
		}
		if !slices.ContainsFunc(m.nodes, func(n *modelNode) bool { return n.marker || n.record.needsFollowUp() || n.commands[0] != nil }) {
			return
		}
	}
	for _, n := range m.nodes {
		m.note("%s: left %+v; slot: %s%s", n.name, n.status.Remaining(), n.status.SlotWait, n.status.SlotHeldFor)
	}
	m.fail("the restarts never end")
}

// lastUpgrade ends every fault, and checks that a good release then reaches every pod, as its dry run says.
func (m *model) lastUpgrade(revision int) {
	m.faults, m.paused = false, false
	planned := map[*modelPod]Outcome{}
	for _, n := range m.nodes {
		n.budget, n.tainted, n.gone, n.commands, n.offset = false, false, false, [2]*modelCommand{}, 0
		m.pass(20 * time.Second)
		m.refresh(n, revision)
		dry := m.decide(n, m.newCommand(n, ClientDryRun))
		if len(dry.actions) > 0 {
			m.fail("%s: a dry run would act: %+v", n.name, dry.actions)
		}
		for _, o := range dry.outcomes {
			planned[n.pods[slices.IndexFunc(n.pods, func(p *modelPod) bool { return p.pod != nil && p.pod.uid == o.UID })]] = o
		}
	}
	// A pod that the clock makes look fresh may stay broken, and keep its node's slot.
	if slices.ContainsFunc(m.nodes, func(n *modelNode) bool { return n.clockWasWrong && !n.seesMounts }) {
		return
	}
	m.settle()
	for _, n := range m.nodes {
		for _, p := range n.pods {
			if evicted := p.evictedFor == n.change; evicted != (planned[p].State == Planned) {
				m.fail("%s: the dry run said %+v, and evicted is %t", n.name, planned[p], evicted)
			}
			if p.pod != nil && p.kind != "Workflow" && p.revision != revision {
				m.fail("%s is still stale", p.pod)
			}
		}
		if _, holds := m.slots[n.name]; holds || n.cordoned {
			m.fail("%s keeps its slot or its cordon", n.name)
		}
	}
	m.counts["ends"]++
}

func TestModel(t *testing.T) {
	counts := map[string]int{}
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed, counts)
			for range 800 {
				m.somethingHappens()
			}
			m.lastUpgrade(5)
		})
	}
	for _, what := range []string{"evictions", "kills", "slots", "ends"} {
		if counts[what] < int(*modelSeeds)/2 {
			t.Errorf("the histories are too tame: %v", counts)
		}
	}
}
