package refresh

import (
	"context"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
)

// Reconcile runs one reconcile pass. For a snap that runs its own hooks it does
// only what that snap leaves undone: the restart on a worker node.
func Reconcile(ctx context.Context, o Options) (events.Result, error) {
	if o.Settings.Machine().RunsOwnHooks() {
		return events.Result{}, restartOnWorker(ctx, o.Settings)
	}
	return o.pass(events.Reconcile).Run(ctx)
}

func restartOnWorker(ctx context.Context, s *config.Settings) error {
	if !s.Machine().IsWorker() || s.RestartOff() != "" {
		return nil
	}
	o := s.RestartOptions()
	o.IfPending = true
	_, err := pods.Restart(ctx, s.PodNode(), o)
	if err != nil {
		return fmt.Errorf("cannot finish the restart: %w", err)
	}
	return nil
}

func (j *job) reconcile(ctx context.Context) {
	j.collect(Reconcile(ctx, j.Options))
	_, j.report.RestartPending = j.tracker.Pending()
	if off := j.Settings.RestartOff(); j.report.RestartPending && off != "" {
		j.report.Notes = append(j.report.Notes, "no pod is restarted: "+off)
	}
	// The restart ran in a hook. What it did is in the round.
	round, err := pods.ReadRound(j.Settings.State)
	if err != nil || round == nil {
		return
	}
	for _, target := range round.Targets {
		known := slices.ContainsFunc(j.targetsBefore, func(t pods.Target) bool { return t.UID == target.UID && t.At.Equal(target.At) })
		if !known || target.Remains() && j.report.RestartPending {
			j.report.Pods = append(j.report.Pods, target.Outcome)
		}
	}
}
