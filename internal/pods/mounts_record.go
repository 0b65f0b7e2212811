package pods

import (
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/stored"
)

// If a controller's pods go stale this often within this time, the daemon stops
// restarting them. They may be replacing the path themselves at each start.
const (
	loopCount  = 3
	loopWindow = time.Hour
	// StaleTooOften says the same in a message.
	StaleTooOften = "stale three times in an hour"
)

// MountRecord is what the daemon last found. The reports on the node read it.
type MountRecord struct {
	stored.Header
	// Pods are those with a stale mount, and Mounts counts those mounts.
	Pods   []string `json:"pods,omitempty"`
	Mounts int      `json:"mounts"`
	// Error says why some containers could not be looked at.
	Error       string       `json:"error,omitempty"`
	Controllers []staleTimes `json:"controllers,omitempty"`
}

// staleTimes are the recent times at which one controller's pods went stale.
type staleTimes struct {
	// Controller is NAMESPACE/KIND/NAME.
	Controller string      `json:"controller"`
	UID        types.UID   `json:"uid"`
	Times      []time.Time `json:"times"`
	// Pods are those that have been counted. Several that go stale together count once.
	Pods    []types.UID `json:"pods"`
	Stopped bool        `json:"stopped,omitempty"`
}

func mountRecordFile(state string) string { return filepath.Join(state, "mounts.json") }

// ReadMountRecord returns nil if no daemon has written a record, or if it is damaged.
func ReadMountRecord(state string) (*MountRecord, error) {
	record := &MountRecord{}
	err := stored.ReadFile(mountRecordFile(state), record)
	if stored.Lost(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return record, nil
}

// Stopped lists the controllers whose pods the daemon no longer restarts.
func (r *MountRecord) Stopped() (controllers []string) {
	for _, c := range r.Controllers {
		if c.Stopped {
			controllers = append(controllers, c.Controller)
		}
	}
	return controllers
}

// admit counts the pods that are due for a restart, and returns those that may have one.
func (r *MountRecord) admit(due []*pod, now time.Time) (admitted []types.UID) {
	counted := map[types.UID]bool{}
	for _, p := range due {
		c := r.timesOf(p)
		if !slices.Contains(c.Pods, p.uid) {
			if !counted[c.UID] {
				c.Times, counted[c.UID] = append(recent(c.Times, now), now.UTC()), true
			}
			c.Pods = append(c.Pods, p.uid)
			c.Stopped = c.Stopped || len(c.Times) >= loopCount
		}
	}
	for _, p := range due {
		if !r.timesOf(p).Stopped {
			admitted = append(admitted, p.uid)
		}
	}
	return admitted
}

func (r *MountRecord) timesOf(p *pod) *staleTimes {
	i := slices.IndexFunc(r.Controllers, func(c staleTimes) bool { return c.UID == p.controller.uid })
	if i < 0 {
		i = len(r.Controllers)
		r.Controllers = append(r.Controllers, staleTimes{Controller: p.namespace + "/" + p.controller.kind + "/" + p.controller.name, UID: p.controller.uid})
	}
	return &r.Controllers[i]
}

// forget drops each controller that has no stale pod and no recent time. So a
// controller stays stopped for as long as one of its pods is stale.
func (r *MountRecord) forget(stalePods []*pod, now time.Time) {
	r.Controllers = slices.DeleteFunc(r.Controllers, func(c staleTimes) bool {
		return len(recent(c.Times, now)) == 0 && !slices.ContainsFunc(stalePods, func(p *pod) bool { return p.controller.uid == c.UID })
	})
}

// recent also keeps a time that lies just ahead, as after the clock was set back.
func recent(times []time.Time, now time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(times), func(at time.Time) bool { return now.Sub(at).Abs() >= loopWindow })
}
