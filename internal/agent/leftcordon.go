package agent

import (
	"context"

	"github.com/hook-sync/hook-sync/internal/pods"
)

// hasLeftCordon reports whether an earlier restart has left a cordon, which a
// reconcile pass would lift. It asks the API server only after such a restart.
func (j *job) hasLeftCordon(ctx context.Context) (bool, error) {
	if j.Settings.ConfigErr != nil {
		return false, nil //nolint:nilerr // With a bad config, the pass lifts no cordon.
	}
	o := j.Settings.RestartOptions()
	o.DryRun, o.Timeout = pods.ClientDryRun, followUpTimeout
	result, err := pods.FollowUp(ctx, j.Settings.PodNode(), o)
	return result.Cordon == pods.CordonLifted, err
}

// noteUncordon reports if the cordon that was there before the reconcile pass has
// gone. It has to look, because a hook may have lifted it.
func (j *job) noteUncordon(ctx context.Context) {
	remains, err := j.hasLeftCordon(ctx)
	j.report.Uncordoned = !remains && err == nil
}
