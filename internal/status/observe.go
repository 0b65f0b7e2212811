package status

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/serving"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// stuckAfter is how long a restart may be pending with nothing known to block it.
const stuckAfter = 10 * time.Minute

// Restart is the state of the restart.
type Restart struct {
	Pending bool
	// Since is when the marker was last touched.
	Since time.Time
	// Off says why the restart is switched off, or is empty.
	Off string
	// Remaining are the round's pods that have still to go.
	Remaining []pods.Target
}

// ReadRestart looks at the marker. round may be nil, or of an earlier activation.
func ReadRestart(s *config.Settings, round *pods.Round) (r Restart) {
	tracker := s.Tracker()
	if r.Since, r.Pending = tracker.Pending(); !r.Pending {
		return r
	}
	r.Off = s.RestartOff()
	if activation, err := tracker.Activation(); err != nil || round == nil || round.Activation != activation.Key {
		return r
	}
	for _, t := range round.Targets {
		if t.Remains() {
			r.Remaining = append(r.Remaining, t)
		}
	}
	return r
}

// blocker leaves the server's words out: they hold numbers that change.
func (r Restart) blocker() string {
	if r.Off != "" {
		return r.Off
	}
	for _, t := range r.Remaining {
		if Refused(t) {
			return "pod " + t.Namespace + "/" + t.Name
		}
	}
	return ""
}

// stuck reports whether the restart needs a person. One that they switched off does not.
func (r Restart) stuck(now time.Time) bool {
	return r.Pending && r.Off == "" && (r.blocker() != "" || now.Sub(r.Since) > stuckAfter)
}

// observation is the node at one moment.
type observation struct {
	News
	restart   Restart
	badConfig bool
	now       time.Time
}

// survey is the costly part of an observation, which hashes every hook. A daemon
// repeats it when a file that it rests on has changed, and otherwise now and then.
type survey struct {
	hooks Status
	round *pods.Round

	stamp string
	until time.Time
}

// observe fails only if nothing can be said. A plan that is given must have been applied.
func (v *survey) observe(ctx context.Context, s *config.Settings, applied *sync.Plan, now time.Time) (observation, error) {
	if stamp := v.stampOf(s, now); applied != nil || stamp == "" || stamp != v.stamp || now.After(v.until) {
		began := time.Now()
		if err := v.take(ctx, s, applied); err != nil {
			return observation{}, err
		}
		// However many hooks there are, this takes at most 1% of the time.
		v.stamp, v.until = stamp, now.Add(max(time.Minute, 100*time.Since(began)))
	}
	o := observation{
		News:    News{Status: v.hooks, Certificate: serving.Find(s.Machine()), Round: v.round},
		restart: ReadRestart(s, v.round), badConfig: s.ConfigErr != nil, now: now,
	}
	o.Status.RestartPending, o.Status.RestartSince, o.Status.RestartBlocked = o.restart.Pending, o.restart.Since, o.restart.blocker()
	return o, nil
}

func (v *survey) take(ctx context.Context, s *config.Settings, applied *sync.Plan) error {
	record, err := s.Tracker().Read()
	if errors.Is(err, stored.ErrNewer) {
		return err
	}
	plan, changes := applied, 0
	if err = nil; plan == nil {
		if plan, err = s.PlanSync(ctx, nil); err == nil {
			changes = plan.Changes()
		}
	}
	switch {
	case errors.Is(err, stored.ErrNewer), errors.Is(err, stored.ErrBusy):
		return err
	case err != nil:
		v.hooks = Status{Revision: record.Revision, Error: err.Error()}
	default:
		v.hooks = Status{Revision: plan.Revision, Conflicts: plan.Conflicts(), Changes: changes}
		for _, item := range plan.Items {
			if item.Overwritten != 0 {
				v.hooks.Overwritten++
			}
		}
	}
	v.hooks = v.hooks.Bounded()
	v.round, _ = pods.ReadRound(s.State) // The restart reports a round that it cannot read.
	return nil
}

// stampOf sums up the files whose change should be seen at once. Each stored
// file is replaced by rename, which touches the state folder. The stamp is
// empty just after a change, when a second one could get the same time.
func (v *survey) stampOf(s *config.Settings, now time.Time) string {
	paths := []string{s.State, s.Defaults, s.Hooks}
	for _, hook := range v.hooks.Conflicts {
		paths = append(paths, filepath.Join(s.Hooks, hook))
	}
	var stamp strings.Builder
	fmt.Fprintln(&stamp, s.Revision, s.Sync.Merge, s.Defaults)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			if now.Sub(info.ModTime()).Abs() < time.Second {
				return ""
			}
			fmt.Fprintln(&stamp, path, info.ModTime().UnixNano(), info.Size())
		}
	}
	return stamp.String()
}
