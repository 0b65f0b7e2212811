package pods

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/mounts"
)

// quietTime is how long a path must stay unchanged before the daemon restarts a
// pod for it. An upgrade may replace the path more than once.
const quietTime = 10 * time.Second

// listTimeout keeps a server that hangs from delaying the checks of known containers for long.
var listTimeout = kube.FixedTimeout(5 * time.Second)

// MountWatch is the daemon's view of this node's mounts. The zero value is ready.
type MountWatch struct {
	watcher mounts.Watcher
	listed  nodePods
	// leftToHost is what the pods were listed with.
	leftToHost []string
}

// MountStatus is what the daemon last found.
type MountStatus struct {
	// Watching is set if this comes from the check of a daemon that is still running.
	Watching bool `json:"watching,omitempty"`
	// Pods are those with a stale mount, and Mounts counts those mounts.
	Pods   []string `json:"pods,omitempty"`
	Mounts int      `json:"mounts"`
	// Error says why some containers could not be looked at.
	Error string `json:"error,omitempty"`
	// Stopped lists the controllers whose pods the daemon no longer restarts.
	Stopped []string `json:"stopped,omitempty"`
}

// MountCheck is the result of one check by a MountWatch.
type MountCheck struct {
	Stale  []mounts.Finding
	Status MountStatus
	// LeftToHost are the stale pods that the DaemonSet does not restart, with the reason.
	LeftToHost []Outcome
	// Due are the pods to restart now.
	Due []types.UID
}

// Check looks at the mounts. It sends a request only if a container has started. With
// restarts, it also chooses the pods that are due, and counts that in the record.
func (w *MountWatch) Check(ctx context.Context, local Node, restarts bool, now time.Time) (MountCheck, error) {
	if !slices.Equal(w.leftToHost, local.LeftToHost) {
		w.leftToHost = local.LeftToHost
		w.watcher.ListAgain()
	}
	findings, checkErr := w.watcher.Check(now, func() ([]mounts.Container, error) {
		listed, err := listPods(ctx, local, Options{Concurrency: 1, Timeout: listTimeout})
		if err == nil {
			w.listed = listed
		} else if errors.Is(err, kube.ErrNoCredentials) && NoPodRunsHere() {
			return nil, nil // This machine is no node.
		}
		return listed.containers(), err
	})
	check := MountCheck{Stale: mounts.With(mounts.Stale, findings)}
	check.Status = MountStatus{Watching: true, Pods: mounts.Pods(check.Stale), Mounts: len(check.Stale), Error: mounts.Blind(findings)}
	if checkErr != nil {
		// The cause may differ at each try, and every change would be published.
		check.Status.Error = "the node's pods or processes cannot be listed"
	} else if check.Status.Error != "" {
		checkErr = errors.New(check.Status.Error)
	}
	stalePods := w.listed.withStaleMount(findings)
	for _, p := range stalePods {
		if restarts && p.pathLeftToHost() != "" {
			check.LeftToHost = append(check.LeftToHost, p.skipped(restartRule{}.whyNever(p)))
		}
	}
	due := slices.DeleteFunc(slices.Clone(stalePods), func(p *pod) bool { return !restarts || !w.isDue(p, now) })
	counts, err := changeCounts(ctx, local.Store, func(counts staleCounts) staleCounts {
		if checkErr == nil {
			counts = counts.withoutOld(stalePods, now)
		}
		return counts.with(due, now)
	})
	check.Status.Stopped = counts.stopped()
	if err == nil { // A restart that is not counted could be repeated for ever.
		check.Due = counts.admitted(due)
	}
	return check, cmp.Or(err, checkErr)
}

// Restarted tells the watch that a restart has ended. It has removed pods, or has
// found that they are no longer to be restarted, so the list of pods is out of date.
func (w *MountWatch) Restarted() { w.watcher.ListAgain() }

// isDue reports whether a stale pod may be restarted, and its paths have stopped changing.
// The Node's taints may have changed since the list, so they are left to the restart.
func (w *MountWatch) isDue(p *pod, now time.Time) bool {
	c := nodePods{self: w.listed.self}.choose(p)
	return c.remove && c.waits == "" && !slices.ContainsFunc(p.findings, func(f mounts.Finding) bool {
		return f.Status == mounts.Stale && w.watcher.UnchangedFor(f, now) < quietTime
	})
}

// If a controller's pods go stale this often within this time, the daemon stops
// restarting them. They may be replacing the path themselves at each start.
const (
	loopCount  = 3
	loopWindow = time.Hour
	// StaleTooOften says the same in a message.
	StaleTooOften = "stale three times in an hour"
)

// StaleTimes are the recent times at which one controller's pods went stale.
type StaleTimes struct {
	// Controller is NAMESPACE/KIND/NAME.
	Controller string      `json:"controller"`
	UID        types.UID   `json:"uid"`
	Times      []time.Time `json:"times"`
	// Pods are those that have been counted. Several that go stale together count once.
	Pods    []types.UID `json:"pods"`
	Stopped bool        `json:"stopped,omitempty"`
}

// staleCounts is never changed in place.
type staleCounts []StaleTimes

// changeCounts takes the lock only if there is something to write.
func changeCounts(ctx context.Context, store Store, change func(staleCounts) staleCounts) (staleCounts, error) {
	local, err := store.Read()
	counts := staleCounts(local.Record.StaleRestarts)
	if next := change(counts); err != nil || len(next)+len(counts) == 0 || reflect.DeepEqual(next, counts) {
		return counts, err
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	release, err := store.Lock(ctx, nil)
	if err != nil {
		return counts, err
	}
	defer release()
	if local, err = store.Read(); err != nil {
		return counts, err
	}
	local.Record.StaleRestarts = change(local.Record.StaleRestarts)
	return local.Record.StaleRestarts, store.Write(local.Record)
}

func (s staleCounts) index(p *pod) int {
	return slices.IndexFunc(s, func(c StaleTimes) bool { return c.UID == p.controller.uid })
}

func (s staleCounts) stopped() (controllers []string) {
	for _, c := range s {
		if c.Stopped {
			controllers = append(controllers, c.Controller)
		}
	}
	return controllers
}

// admitted returns those of the counted pods that may be restarted.
func (s staleCounts) admitted(due []*pod) (uids []types.UID) {
	for _, p := range due {
		if !s[s.index(p)].Stopped {
			uids = append(uids, p.uid)
		}
	}
	return uids
}

// with counts the pods that are due for a restart.
func (s staleCounts) with(due []*pod, now time.Time) staleCounts {
	s = slices.Clone(s)
	counted := map[types.UID]bool{}
	for _, p := range due {
		if s.index(p) < 0 {
			s = append(s, StaleTimes{Controller: p.namespace + "/" + p.controller.kind + "/" + p.controller.name, UID: p.controller.uid})
		}
		c := &s[s.index(p)]
		if slices.Contains(c.Pods, p.uid) {
			continue
		}
		if !counted[c.UID] {
			c.Times, counted[c.UID] = append(recent(c.Times, now), now.UTC()), true
		}
		c.Pods, c.Stopped = append(slices.Clip(c.Pods), p.uid), c.Stopped || len(c.Times) >= loopCount
	}
	return s
}

// withoutOld drops each controller that has no stale pod and no recent time. So a
// controller stays stopped for as long as one of its pods is stale.
func (s staleCounts) withoutOld(stalePods []*pod, now time.Time) staleCounts {
	return slices.DeleteFunc(slices.Clone(s), func(c StaleTimes) bool {
		return len(recent(c.Times, now)) == 0 && !slices.ContainsFunc(stalePods, func(p *pod) bool { return p.controller.uid == c.UID })
	})
}

// recent also keeps a time that lies just ahead, as after the clock was set back.
func recent(times []time.Time, now time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(times), func(at time.Time) bool { return now.Sub(at).Abs() >= loopWindow })
}
