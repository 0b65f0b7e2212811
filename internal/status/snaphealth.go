package status

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// snapHealth is the arguments of "snapctl set-health". snapd wants a message of
// 7 to 70 characters and a code for all but "okay", which takes neither.
type snapHealth struct {
	Status  string `json:"status"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// blocked is snapd's word for "a person has to act".
func blocked(code, what, command string) snapHealth {
	return snapHealth{"blocked", code, report.Clip(fmt.Sprintf("%s; see hook-sync %s", what, command), 70)}
}

func (o observation) snapHealth() snapHealth {
	switch status, stuck := o.summary, o.Restart.stuck(o.now); {
	case o.badConfig:
		return blocked("bad-config", "the config is not valid", "status")
	case status.Error != "":
		return snapHealth{"error", "hooks-unreadable", "the hooks cannot be compared; see hook-sync status"}
	case status.ConflictCount > 0 && stuck:
		return blocked("hook-conflict", report.Count(status.ConflictCount, "hook conflict")+", and the restart is stuck", "doctor")
	case status.ConflictCount > 0:
		return blocked("hook-conflict", report.Count(status.ConflictCount, "hook conflict"), "status")
	case stuck:
		return blocked("restart-stuck", "the pod restart is stuck", "doctor")
	case status.FailedHookCount > 0:
		return blocked("hook-failed", report.Count(status.FailedHookCount, "hook")+" failed", "status")
	case status.Overwritten > 0:
		return blocked("edit-overwritten", "an edit was overwritten", "status")
	}
	return snapHealth{Status: "okay"}
}

// CheckHealth is for the snap's check-health hook. It sets the health even if
// that has not changed, since snapd forgets it unless the hook sets it again.
func CheckHealth(ctx context.Context, n Node) error {
	if n.Snapd == nil {
		return errors.New("only a snap has a health to set")
	}
	// snapd gives the hook 30 s.
	waiting, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	o, err := new(observer).observe(waiting, n, nil, time.Now())
	if errors.Is(err, stored.ErrNewer) {
		return setHealth(ctx, n, blocked("newer-state", "a later release wrote the state", "status"))
	} else if err != nil {
		return err
	}
	return setAndSaveHealth(ctx, n, o.snapHealth(), true)
}

// updateHealth sets the health if it has changed. A health that is not okay is
// also set again by each refresh, and by the daemon once a minute. The snap's own
// configure hook may have erased it, and snapd lets no snap read its health.
func (r *Reporter) updateHealth(ctx context.Context, n Node, health snapHealth, now time.Time) error {
	again := health.Code != "" && now.Sub(r.healthSet).Abs() >= time.Minute
	if n.Snapd == nil {
		return nil
	}
	if _, err := exec.LookPath("snapctl"); err != nil {
		return nil //nolint:nilerr // There is no snapd to tell.
	}
	if again {
		r.healthSet = now
	}
	return setAndSaveHealth(ctx, n, health, again)
}

// savedHealth is the health that was last set, and by which revision.
type savedHealth struct {
	Revision string `json:"revision"`
	snapHealth
}

// setAndSaveHealth tells snapd the health, and stores what it said. Unless always is
// set, it does nothing if the same health is stored already.
func setAndSaveHealth(ctx context.Context, n Node, health snapHealth, always bool) error {
	next := savedHealth{n.Snapd.Revision, health}
	saved, err := ReadSaved(n.State)
	switch {
	case !always && saved.Health == next:
		return nil
	case saved.Health == next || errors.Is(err, stored.ErrNewer):
		return setHealth(ctx, n, health)
	}
	return ChangeSaved(ctx, n.State, func(saved *Saved) error {
		err := setHealth(ctx, n, health)
		if err == nil {
			saved.Health = next
		}
		return err
	})
}

func setHealth(ctx context.Context, n Node, health snapHealth) error {
	args := []string{"set-health", health.Status}
	if health.Code != "" {
		args = append(args, health.Message, "--code="+health.Code)
	}
	snapctl := program.Program{Name: "snapctl", Args: args, Env: n.Snapd.Environ, Timeout: waitTimeout}
	if err := snapctl.Run(ctx, nil); err != nil {
		return fmt.Errorf("cannot set the snap's health: %w", err)
	}
	return nil
}
