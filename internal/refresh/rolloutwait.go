package refresh

import (
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
)

// WaitingForSlot says why the last pass of the pending restart got no rollout slot,
// if that is only because other nodes hold them or the rollout is paused.
// Otherwise it returns "". Most nodes wait like this during a rollout.
func WaitingForSlot(s *config.Settings) string {
	if _, pending := s.Tracker().Pending(); !pending {
		return ""
	}
	round, _ := pods.ReadRound(s.State) // The restart reports a round that it cannot read.
	return status.ReadRestart(s.StatusNode(), round).Waiting
}
