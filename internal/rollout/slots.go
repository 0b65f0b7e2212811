package rollout

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// slot is one node's entry in the list. Its key is the node's name. Its times are
// by the API server's clock, so that nodes need not agree on the time.
type slot struct {
	stored.Header
	Since   time.Time `json:"since"`
	Renewed time.Time `json:"renewed"`
	// Users says what each restart on the node waits for, by its state folder. Each
	// package on a node has its own, and the slot is free once all have left it.
	Users map[string]string `json:"users"`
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

// overdue reports whether the slot's own time says that it has expired.
func (s slot) overdue(p Policy, serverTime time.Time) bool {
	return !s.Renewed.IsZero() && serverTime.Sub(s.Renewed) > p.Expire
}

// sighting is when this node first saw an entry as it is now.
type sighting struct {
	Entry string `json:"entry"`
	// At is the time since this machine started, which setting its clock does not change.
	At time.Duration `json:"at"`
}

// updateSightings keeps the time of each entry that has not changed. After a reboot,
// an old time is either dropped or makes the wait longer than it need be, never shorter.
func updateSightings(old map[string]sighting, entries map[string]string, uptime time.Duration) map[string]sighting {
	seen := map[string]sighting{}
	for node, entry := range entries {
		seen[node] = sighting{entry, uptime}
		if before, known := old[node]; known && before.Entry == entry && before.At <= uptime {
			seen[node] = before
		}
	}
	return seen
}

// expired reports whether a slot is free to take. unchangedFor is how long this node
// has seen it without a renewal.
//
// The slot's time alone cannot decide: in some distributions, a node may
// have an API server of its own, which shares its wrong clock. So a slot that looks
// overdue must also miss five renewals while we watch. And one that does not look
// overdue, because it is dated in the future, expires once we have watched long enough.
func (s slot) expired(p Policy, serverTime time.Time, unchangedFor time.Duration) bool {
	return unchangedFor > p.Expire || s.overdue(p, serverTime) && unchangedFor >= 5*p.renewEvery()
}

// WaitError means that the policy does not let this node restart yet.
type WaitError struct {
	Paused bool
	// Holders are the nodes that hold the slots.
	Holders []string
}

func (e *WaitError) Error() string {
	if e.Paused {
		return "waiting for a slot: the rollout is paused"
	}
	return "waiting for a slot" + heldBy + report.Some(e.Holders, 10, len(e.Holders))
}

const heldBy = ", held by "

// WithoutHolders returns the message of a WaitError without the nodes that it names.
func WithoutHolders(message string) string {
	message, _, _ = strings.Cut(message, heldBy)
	return message
}

// IsNormalWait reports whether the node got no slot only because other nodes hold
// them all, or the rollout is paused.
func IsNormalWait(err error) bool {
	_, waits := errors.AsType[*WaitError](err)
	return waits
}

// mayTake returns nil if a node may restart pods. live holds the slots that have not expired.
func mayTake(p Policy, live map[string]string, node string) *WaitError {
	_, holds := live[node]
	if holds || !p.Paused && len(live) < p.MaxNodes {
		return nil
	}
	return &WaitError{Paused: p.Paused, Holders: slices.Sorted(maps.Keys(live))}
}

func (s slot) encode() string {
	s.Schema = stored.Schema
	data, _ := json.Marshal(s) // Strings and times of our own always encode.
	return string(data)
}
