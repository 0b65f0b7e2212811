package rollout

import (
	"context"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/program"
)

// Member is one node's part in a rollout. Each method is safe to repeat after an
// error. It is not safe for concurrent use.
type Member struct {
	Client *kube.Client
	Node   string
	// User tells this hook-sync from others on the node, which share the node's slot.
	User string
	// Memory is what earlier passes have seen. The caller stores it.
	Memory *Memory

	policy Policy
	// invalid says what is wrong with the policy.
	invalid error
}

// ReadPolicy reports whether a limit is in force. The other methods go by the policy
// that it read last. Without the Role, a node is forbidden to ask, and has no limit.
func (m *Member) ReadPolicy(ctx context.Context) (limited bool, err error) {
	object, err := read(ctx, m.Client, policyName)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	m.policy, m.invalid = parsePolicy(object.Data)
	return true, nil
}

// Check returns nil if Take would succeed, and a *WaitError if the node has to wait
// for a slot. It sends at most two requests, and writes nothing.
func (m *Member) Check(ctx context.Context) error { return m.take(ctx, false) }

// Take takes a slot, unless the node has one or there is no limit any more.
func (m *Member) Take(ctx context.Context) error { return m.take(ctx, true) }

func (m *Member) take(ctx context.Context, write bool) error {
	if limited, err := m.ReadPolicy(ctx); err != nil || !limited {
		return err
	}
	if m.invalid != nil {
		return m.invalid
	}
	return change(ctx, m.Client, slotsName, func(entries map[string]string) (bool, error) {
		m.dropExpired(entries)
		if wait := mayTake(m.policy, entries, m.Node); wait != nil {
			return false, wait
		}
		s := parseSlot(entries[m.Node])
		return m.put(entries, s, s.Users[m.User]) && write, nil
	})
}

// dropExpired removes the slots of other nodes that have expired. This node's own
// stays: as long as it is in the list, nobody else has been given it.
func (m *Member) dropExpired(entries map[string]string) {
	now := program.Uptime()
	m.Memory.Seen = updateSightings(m.Memory.Seen, entries, now)
	maps.DeleteFunc(entries, func(node, entry string) bool {
		return node != m.Node && parseSlot(entry).expired(m.policy, m.Client.ServerTime(), now-m.Memory.Seen[node].At)
	})
}

// put enters this user in the node's slot, and reports whether that has to be written.
func (m *Member) put(entries map[string]string, s slot, waitingFor string) bool {
	now := m.Client.ServerTime().UTC().Truncate(time.Second)
	before, isUser := s.Users[m.User]
	if isUser && before == waitingFor && now.Sub(s.Renewed).Abs() < m.policy.renewEvery() {
		return false
	}
	if s.Users == nil {
		s = slot{Since: now, Users: map[string]string{}}
	}
	s.Renewed, s.Users[m.User] = now, waitingFor
	entries[m.Node] = s.encode()
	return true
}

// Renew keeps the slot from expiring, and records what the node waits for. It never
// takes a slot: held is false if the node has none, as after "rollout release".
func (m *Member) Renew(ctx context.Context, waitingFor string) (held bool, err error) {
	err = change(ctx, m.Client, slotsName, func(entries map[string]string) (bool, error) {
		s := parseSlot(entries[m.Node])
		_, held = s.Users[m.User]
		return held && m.put(entries, s, waitingFor), nil
	})
	return held, unlessNoList(held, err)
}

// Release gives the slot back, if the node has one.
func (m *Member) Release(ctx context.Context) error {
	held := false
	err := change(ctx, m.Client, slotsName, func(entries map[string]string) (bool, error) {
		s := parseSlot(entries[m.Node])
		_, held = s.Users[m.User]
		delete(s.Users, m.User)
		entries[m.Node] = s.encode()
		if len(s.Users) == 0 {
			delete(entries, m.Node)
		}
		return held, nil
	})
	return unlessNoList(held, err)
}

// unlessNoList drops the error of a node that found no list of slots, and so holds none.
func unlessNoList(held bool, err error) error {
	if !held && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
		return nil
	}
	return err
}
