package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
)

// strictPause is the time between two reconcile passes while a strict refresh waits.
const strictPause = 2 * time.Second

// strictWait is how long a strict refresh waits for the restart.
func (o Options) strictWait() time.Duration {
	return cmp.Or(o.HookTimeout, o.Settings.Restart.Timeout)
}

// reconcileUntilRestarted repeats the reconcile pass, as the daemon would, until
// the restart is done or the deadline has passed. It returns the last pass. The
// restart is not called directly, because the operator may have edited its hook.
func (j *job) reconcileUntilRestarted(ctx context.Context, deadline time.Time) (events.Result, error) {
	for {
		result, err := Reconcile(ctx, j.Options)
		j.report.tryAgain = restartContinues(j.Settings, result, err)
		if !j.report.tryAgain || !j.worthWaiting() || time.Until(deadline) < strictPause {
			return result, err
		}
		if j.Progress != nil {
			j.Progress(pods.Progress{WaitingFor: cmp.Or(RolloutWait(j.Settings), "waiting for the restart to finish")})
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(strictPause):
		}
	}
}

// worthWaiting is false if the restart could not even list its pods. The API
// server is then down, and like "pods restart --wait" we say so at once.
func (j *job) worthWaiting() bool {
	round, _ := pods.ReadRound(j.Settings.State)
	activation, _ := j.tracker.Activation()
	return j.Settings.Machine().SnapRestartsPods() || round.BelongsTo(activation)
}

// awaitReplacements waits for the replacements of this or an earlier restart.
// Past the deadline it still looks at them once.
func (j *job) awaitReplacements(ctx context.Context, deadline time.Time) {
	if j.Settings.ConfigErr != nil {
		return
	}
	o := j.Settings.RestartOptions()
	o.Wait, o.Timeout, o.Progress = !j.report.tryAgain, max(time.Until(deadline), followUpTimeout), j.Progress
	result, err := pods.FollowUp(ctx, j.Settings.PodNode(), o)
	j.report.Replacements = result.Replacements
	j.report.fail(err)
}
