package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

// stuckAfter is how long a restart may be pending with nothing known to block it.
const stuckAfter = 10 * time.Minute

// Snapshot is how a node stands, apart from its hooks. Every report goes by it: status,
// doctor, a refresh, the Node, the metrics and the snap's health.
type Snapshot struct {
	// Previous is the revision to go back to, if that is known.
	Revision, Previous string
	RefreshUnfinished  bool
	Restart            Restart
	// Mounts is nil if no daemon has ever looked at them.
	Mounts      *pods.MountStatus
	LastRefresh *LastRefresh
	// Warnings tell of files that were lost.
	Warnings []string
}

// Restarter is who does a pending restart.
type Restarter int

// The restarters.
const (
	// ByHookSync means that refresh and the daemon do it themselves.
	ByHookSync Restarter = iota
	// ByHook leaves it to a hook in reconcile.d, which hook-sync runs.
	ByHook
	// ByUnknown means that the hooks could not be read.
	ByUnknown
	// BySnap leaves it to the snap's own hook, and ByEditedHook to the operator's version of that.
	BySnap
	ByEditedHook
	// ByOperator is ByEditedHook on a worker, where the snap never runs that hook.
	ByOperator
)

// IsOther reports whether the restart is out of hook-sync's hands.
func (r Restarter) IsOther() bool { return r >= BySnap }

// Restart is the state of the restart.
type Restart struct {
	// Status is as of the last step of any restart.
	pods.Status
	// Pending is set if Marker exists. Since is when it was last touched.
	Pending bool
	Marker  string
	Since   time.Time
	// Begun is set if the Status is about the pending restart.
	Begun bool
	// Off says why the restart is switched off, or is empty.
	Off string
	By  Restarter
	// Hook is the snap's own restart hook.
	Hook string
	// OperatorsPods names the pods that are the operator's to restart, if they have been asked for.
	OperatorsPods []string
}

// Remaining returns the pods that the pending restart has still to remove.
func (r Restart) Remaining() []pods.Outcome {
	if !r.Begun {
		return nil
	}
	return r.Status.Remaining()
}

// isActive reports whether hook-sync is in the middle of the pending restart.
func (r Restart) isActive() bool { return r.Begun && r.Off == "" && !r.By.IsOther() }

// waitsForSlot reports whether the restart only waits for its turn in a rollout.
func (r Restart) waitsForSlot() bool { return r.isActive() && r.SlotWait != "" && !r.SlotFault }

// Waiting says what the restart waits for, if that is normal during a rollout: a slot, or
// pods that are on their way back.
func (r Restart) Waiting(now time.Time) string {
	switch {
	case r.waitsForSlot():
		return r.SlotWait
	case r.isActive() && len(r.Remaining()) == 0:
		return r.Settling(now)
	}
	return ""
}

// NoSlot says what fault keeps the restart from getting a slot.
func (r Restart) NoSlot() string {
	if r.isActive() && r.SlotFault {
		return r.SlotWait
	}
	return ""
}

// Others says who does the restart in hook-sync's place, or is empty.
func (r Restart) Others() string {
	const unlimited = ", so no rollout limit or disruption budget applies"
	switch r.By {
	case BySnap:
		return "the snap's own hook does the restart" + unlimited
	case ByEditedHook:
		return fmt.Sprintf("your edited %s does the restart%s", r.Hook, unlimited)
	case ByOperator:
		text := fmt.Sprintf("you have edited %s, which never runs on a worker, so the restart is yours", r.Hook)
		if len(r.OperatorsPods) > 0 {
			text += "; these pods need a restart: " + report.Some(r.OperatorsPods, 20, len(r.OperatorsPods))
		}
		if r.Pending {
			text += `; to do it, run "hook-sync pods restart --if-pending"`
		}
		return text
	default:
		return ""
	}
}

// blocker names what holds the restart up, or is empty. It leaves out the API
// server's message, whose numbers change and would make each report differ.
func (r Restart) blocker(now time.Time) string {
	if !r.Pending {
		return ""
	} else if r.By == ByOperator {
		return r.Hook + " is edited, so the restart is the operator's"
	} else if why := cmp.Or(r.Off, r.NoSlot()); why != "" {
		return why
	}
	for _, o := range r.Remaining() {
		if o.Refused() || o.Spared {
			return "pod " + o.Namespace + "/" + o.Name
		}
	}
	if r.isActive() && r.Settling(now) == "" {
		return r.SlotHeldFor
	}
	return ""
}

// stopsRollout reports whether this node shows signs of a bad release: it holds a slot for
// a pod that is in trouble, or its post-refresh hook has failed.
func (r Restart) stopsRollout(now time.Time, failedHooks []string) bool {
	inTrouble := r.SlotHeldFor != "" && (r.Settling(now) == "" || len(r.Replacements(now)) > 0)
	return inTrouble || r.NoSlot() != "" && slices.ContainsFunc(failedHooks, func(hook string) bool { return events.Of(hook) == events.PostRefresh })
}

// stuck reports whether the restart needs a person. One that they switched off does not,
// and neither does one that waits in a rollout.
func (r Restart) stuck(now time.Time) bool {
	return r.Pending && r.Off == "" && r.Waiting(now) == "" && (r.blocker(now) != "" || now.Sub(r.Since) > stuckAfter)
}
