package rollout

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// Most nodes of a large cluster are waiting, so a waiting node must cost little. It lists
// no pods, and sends about two small requests at each pass. For 5,000 nodes even that
// would be 2,000 requests a second, which is why it backs off.
const (
	// leasesEvery is how often it looks whether a holder's Node has been deleted. It does not
	// look at all while every slot is younger than that, as in a rollout that goes well.
	leasesEvery = time.Minute
	// To pay for those looks, a node that has found all slots held for this long reads
	// the policy only at one pass in four. It always does once a slot is free.
	policyLessOftenAfter = 20 * time.Second
	// backOffPause is the mean time between two looks after the policy's BackOffAfter.
	backOffPause = time.Minute
)

// Polling is what a waiting node keeps from one pass to the next, so that it can ask
// less. Losing it, or a change of the clock, costs only a few requests.
type Polling struct {
	Since      time.Time `json:"since,omitzero"`
	NextLook   time.Time `json:"nextLook,omitzero"`
	LeasesRead time.Time `json:"leasesRead,omitzero"`
	// MaxNodes and BackOffAfter are the policy's, if all its slots were held.
	MaxNodes     int           `json:"maxNodes,omitempty"`
	BackOffAfter time.Duration `json:"backOffAfter,omitempty"`
}

// BackingOff reports whether this pass should send no request at all.
func (p Polling) BackingOff(now time.Time) bool {
	return p.NextLook.After(now) && p.NextLook.Sub(now) < 2*backOffPause
}

// After returns what to keep after a pass that had to wait, and saw this state.
func (p Polling) After(s State, now time.Time) Polling {
	next := Polling{Since: cmp.Or(p.Since, now), LeasesRead: p.LeasesRead}
	if s.Err != nil {
		return next
	}
	if s.isFull() && !s.Policy.Paused && s.Policy.Window.Opens(s.Now).IsZero() {
		next.MaxNodes, next.BackOffAfter = s.Policy.MaxNodes, s.Policy.BackOffAfter
	}
	if now.Sub(next.Since) >= s.Policy.BackOffAfter {
		// The pause is random, so that nodes which began together do not all ask together.
		next.NextLook = now.Add(backOffPause/2 + rand.N(backOffPause))
	}
	return next
}

// Member is one node's part in a rollout. Each method is safe to repeat after an
// error. It is not safe for concurrent use.
type Member struct {
	Client *kube.Client
	Node   string
	// NodeUID is empty if it is not known.
	NodeUID types.UID
	// User tells this hook-sync from others on the node, which share the node's slot.
	User string
	// Polling is brought up to date by Read. The caller stores it.
	Polling Polling

	// deleted has the name and the entry of each node that has been found deleted.
	deleted []string
}

// Read returns the state of the rollout, and writes nothing. With no policy, it reads
// the slots only if the node may hold one from before the policy was deleted.
func (m *Member) Read(ctx context.Context, mayHold bool) State {
	var s State
	switch object, err := read(ctx, m.Client, policyName); {
	case err == nil:
		s.Limited = true
		s.Policy, s.Err = parsePolicy(object.Data)
	case !isAbsent(err):
		return State{Limited: true, Err: err}
	case !mayHold:
		return State{}
	}
	return m.readSlots(ctx, s)
}

// Poll is Read for a node that got no slot at its last pass.
func (m *Member) Poll(ctx context.Context) State {
	if p := m.Polling; p.MaxNodes > 0 && time.Since(p.Since) >= policyLessOftenAfter && rand.N(4) > 0 {
		if s := m.readSlots(ctx, State{Limited: true, Policy: Policy{MaxNodes: p.MaxNodes, BackOffAfter: p.BackOffAfter}}); s.isFull() {
			return s
		}
	}
	return m.Read(ctx, false)
}

func (m *Member) readSlots(ctx context.Context, s State) State {
	object, err := read(ctx, m.Client, slotsName)
	if err != nil {
		// A list that is gone has no slot of ours.
		s.SlotsRead = isAbsent(err)
		if s.Limited || !s.SlotsRead {
			s.Err = cmp.Or(s.Err, err)
		}
		return s
	}
	s = m.withSlots(s, object.Data)
	isOld := func(node string) bool { return s.Now.Sub(parseSlot(object.Data[node]).Since).Abs() >= leasesEvery }
	if s.Limited && s.isFull() && slices.ContainsFunc(s.Others, isOld) && time.Since(m.Polling.LeasesRead).Abs() >= leasesEvery {
		m.Polling.LeasesRead = time.Now()
		for _, node := range s.Others {
			if parseSlot(object.Data[node]).isOfDeletedNode(ctx, m.Client, node) {
				// Until the entry has gone, the next pass has to find this out again.
				m.deleted, m.Polling.LeasesRead = append(m.deleted, node+object.Data[node]), time.Time{}
			}
		}
		s = m.withSlots(s, object.Data)
	}
	return s
}

// withSlots fills in what the entries say. It first removes those of deleted nodes from them.
func (m *Member) withSlots(s State, entries map[string]string) State {
	maps.DeleteFunc(entries, func(node, entry string) bool {
		return slices.Contains(m.deleted, node+entry) || node == m.Node && parseSlot(entry).isOfAnotherNodeThan(m.NodeUID)
	})
	s.Now, s.SlotsRead = m.Client.ServerTime(), true
	own, listed := entries[m.Node]
	s.WaitingFor, s.Holds = parseSlot(own).Users[m.User]
	s.Shares = listed && !s.Holds
	s.Others = slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(node string) bool { return node == m.Node })
	return s
}

// Take takes a slot under the policy of a state that Read gave, unless another node
// has taken the last one since. The next Read tells which.
func (m *Member) Take(ctx context.Context, s State, revisions Revisions) error {
	owner, leaseErr := leaseOwner(ctx, m.Client, m.Node)
	if leaseErr != nil && !isAbsent(leaseErr) {
		return kube.Cause(leaseErr)
	}
	return change(ctx, m.Client, slotsName, func(entries map[string]string) bool {
		if now := m.withSlots(s, entries); now.Holds || now.Wait() != nil {
			return false
		}
		own := parseSlot(entries[m.Node])
		if own.Users == nil {
			own = slot{Since: m.Client.ServerTime().UTC().Truncate(time.Second), Users: map[string]string{}, Revisions: revisions, Lease: leaseErr == nil, Node: owner}
		}
		own.Users[m.User] = ""
		entries[m.Node] = own.encode()
		return true
	})
}

// Report tells the cluster what the node's slot waits for. It never takes a slot.
func (m *Member) Report(ctx context.Context, waitingFor string) error {
	return m.changeOwn(ctx, func(own slot) { own.Users[m.User] = waitingFor })
}

// Release gives the slot back, if this restart has it.
func (m *Member) Release(ctx context.Context) error {
	return m.changeOwn(ctx, func(own slot) { delete(own.Users, m.User) })
}

func (m *Member) changeOwn(ctx context.Context, edit func(slot)) error {
	return change(ctx, m.Client, slotsName, func(entries map[string]string) bool {
		own := parseSlot(entries[m.Node])
		if _, holds := own.Users[m.User]; !holds {
			return false
		}
		edit(own)
		entries[m.Node] = own.encode()
		if len(own.Users) == 0 {
			delete(entries, m.Node)
		}
		return true
	})
}
