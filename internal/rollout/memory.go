package rollout

import (
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"time"

	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// backOffPause is the mean time between two looks of a node that has waited long.
const backOffPause = time.Minute

// Memory is what a node that waits for a slot keeps from one pass to the next.
// Losing it costs only time. Its times count from the start of the machine.
type Memory struct {
	stored.Header
	// Waiting is why the last pass got no slot. It is empty if that pass did not wait.
	Waiting string `json:"waiting,omitempty"`
	// Node is the name under which it asked, which may cost a request to find out again.
	Node string `json:"node,omitempty"`
	// Trouble is set if the cause is a fault, and not other nodes or a pause.
	Trouble bool `json:"trouble,omitempty"`
	// Began is when the wait began, and NextLook when the node asks again.
	Began    time.Duration       `json:"began,omitempty"`
	NextLook time.Duration       `json:"nextLook,omitempty"`
	Seen     map[string]sighting `json:"seen,omitempty"`
}

func memoryFile(state string) string { return filepath.Join(state, "slot-wait.json") }

// ReadMemory gives an empty memory if the file cannot be read.
func ReadMemory(state string) *Memory {
	m := &Memory{}
	if stored.ReadFile(memoryFile(state), m) != nil {
		return &Memory{}
	}
	return m
}

// Save writes the memory, if it has changed.
func (m *Memory) Save(state string) error {
	old := ReadMemory(state)
	old.Header = m.Header
	if len(m.Seen) == 0 {
		m.Seen = nil
	}
	if reflect.DeepEqual(old, m) {
		return nil
	}
	return stored.WriteFile(memoryFile(state), m)
}

// BackingOff reports whether this pass should send no request at all. A time that is
// too far ahead is from before a reboot.
func (m *Memory) BackingOff() bool {
	left := m.NextLook - program.Uptime()
	return left > 0 && left < 2*backOffPause
}

// Remember notes how an attempt to get a slot ended. With nil, the wait is over.
func (m *Member) Remember(err error) {
	m.Memory.Node = m.Node
	m.Memory.note(err, m.policy, program.Uptime())
}

func (m *Memory) note(err error, p Policy, now time.Duration) {
	if err == nil {
		*m = Memory{Seen: m.Seen}
		return
	}
	if m.Waiting == "" || m.Began > now {
		m.Began = now
	}
	m.Waiting, m.Trouble, m.NextLook = err.Error(), !IsNormalWait(err), 0
	if !m.Trouble && now-m.Began >= p.BackOffAfter {
		// The pause is random, so that nodes which began together do not all ask together.
		m.NextLook = now + backOffPause/2 + rand.N(backOffPause)
	}
}
