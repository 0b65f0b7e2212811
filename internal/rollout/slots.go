package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// slot is one node's entry in the list. Its key is the node's name.
type slot struct {
	stored.Header
	// Since is by the API server's clock. It never frees the slot.
	Since time.Time `json:"since"`
	// Users says what each restart on the node waits for, by its state folder. Each
	// package on a node has its own, and the slot is free once all have left it.
	Users map[string]string `json:"users"`
	Revisions
	// Lease is set if the node had a Lease when it took the slot. Node is the UID of
	// the Node that owned that Lease.
	Lease bool      `json:"lease,omitempty"`
	Node  types.UID `json:"nodeUID,omitempty"`
}

// Revisions are the one that a node restarts its pods for, and the one to go back to.
// After a revert they are equal.
type Revisions struct {
	Revision string `json:"revision,omitempty"`
	Previous string `json:"previousRevision,omitempty"`
}

// parseSlot gives the zero value for an entry that cannot be read. Such an entry
// still counts as a slot, since a later release may have written it.
func parseSlot(entry string) slot {
	var s slot
	if stored.Decode([]byte(entry), &s) != nil {
		return slot{}
	}
	return s
}

func (s slot) encode() string {
	s.Schema = stored.Schema
	data, _ := json.Marshal(s) // Strings and times of our own always encode.
	return string(data)
}

// leaseOwner returns the UID of the Node that owns a node's Lease, if one does.
func leaseOwner(ctx context.Context, client *kube.Client, node string) (types.UID, error) {
	var lease kube.Lease
	err := kube.Retry(func() (err error) {
		lease, err = client.Lease(ctx, node)
		return err
	})
	for _, owner := range lease.OwnerReferences {
		if owner.Kind == "Node" {
			return owner.UID, err
		}
	}
	return "", err
}

// isOfDeletedNode reports whether the Node that took the slot is known to be gone. A node
// may not read other Nodes, but the garbage collector deletes a Node's Lease with it.
func (s slot) isOfDeletedNode(ctx context.Context, client *kube.Client, node string) bool {
	if !s.Lease {
		return false
	}
	owner, err := leaseOwner(ctx, client, node)
	// A 404 that is not the API server's own comes from a proxy.
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) || s.isOfAnotherNodeThan(owner)
}

// isOfAnotherNodeThan tells a deleted Node from a new one of the same name.
func (s slot) isOfAnotherNodeThan(uid types.UID) bool {
	return s.Node != "" && uid != "" && s.Node != uid
}

// State is the rollout as one node sees it. The zero value stands for no limit.
type State struct {
	// Limited is set if there is a policy, or may be one.
	Limited bool
	Policy  Policy
	// Err says what could not be read, or what is wrong with the policy.
	Err error
	// Now is the time by the API server's clock.
	Now time.Time

	// SlotsRead is set if the fields below are known.
	SlotsRead bool
	// Holds is set if this restart has the node's slot. WaitingFor is what that slot says.
	Holds      bool
	WaitingFor string
	// Shares is set if another package's restart has the node's slot.
	Shares bool
	// Others are the other nodes that hold a slot, sorted by name.
	Others []string
}

func (s State) isFull() bool { return !s.Holds && !s.Shares && len(s.Others) >= s.Policy.MaxNodes }

// Wait returns nil if the node holds a slot, or may take one, or needs none.
func (s State) Wait() error {
	if !s.Limited || s.Err != nil || s.Holds {
		return s.Err
	}
	switch opens := s.Policy.Window.Opens(s.Now); {
	case s.Policy.Paused:
		return WaitError(waiting + ": the rollout is paused")
	case !opens.IsZero():
		return WaitError(waiting + ": the maintenance window opens on " + opens.Format("Mon 2006-01-02 at 15:04 MST"))
	case s.isFull():
		return WaitError(waiting + heldBy + report.Some(s.Others, 10, len(s.Others)))
	}
	return nil
}

const (
	waiting = "waiting for a slot"
	heldBy  = ", held by "
)

// WaitError means that the node may not restart yet, and that nothing is wrong.
type WaitError string

func (e WaitError) Error() string { return string(e) }

// IsNormalWait reports whether an error is a WaitError.
func IsNormalWait(err error) bool {
	_, waits := errors.AsType[WaitError](err)
	return waits
}

// WithoutHolders returns the message of a WaitError without the nodes that it names.
func WithoutHolders(message string) string {
	message, _, _ = strings.Cut(message, heldBy)
	return message
}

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
