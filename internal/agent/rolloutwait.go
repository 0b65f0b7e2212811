package agent

import (
	"time"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/status"
)

// RolloutWait says what the pending restart waits for, if that is normal during a
// rollout: a slot, or a replacement that is still starting. Otherwise it returns "".
func RolloutWait(s *Node) string {
	if _, pending := s.Tracker().Pending(); !pending {
		return ""
	}
	round, _ := pods.ReadRound(s.State) // The restart reports a round that it cannot read.
	restart := status.ReadRestart(s.StatusNode(), round)
	if !restart.PodsGone || restart.Off != "" {
		return restart.Waiting
	}
	return pods.StartingReplacement(s.State, time.Now())
}
