package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// slot is one node's entry in the list. Its key is the node's name.
type slot struct {
	stored.Header
	// Since is by the API server's clock. It never frees the slot.
	Since time.Time `json:"since"`
	// Users says what each restart on the node waits for, by its state folder. Each
	// package on a node has its own, and the slot is free once all have left it.
	Users map[string]string `json:"users"`
	Revisions
	// Lease is set if the node had a Lease when it took the slot. Node is the UID of
	// the Node that owned that Lease.
	Lease bool      `json:"lease,omitempty"`
	Node  types.UID `json:"nodeUID,omitempty"`
}

// Revisions are the one that a node restarts its pods for, and the one that it had before.
type Revisions struct {
	Revision string `json:"revision,omitempty"`
	Previous string `json:"previousRevision,omitempty"`
}

// parseSlot gives the zero value for an entry that cannot be read. Such an entry
// still counts as a slot, since a later release may have written it.
func parseSlot(entry string) slot {
	var s slot
	if stored.Decode([]byte(entry), &s) != nil {
		return slot{}
	}
	return s
}

func (s slot) encode() string {
	s.Schema = stored.Schema
	data, _ := json.Marshal(s) // Strings and times of our own always encode.
	return string(data)
}

// leaseOwner returns the UID of the Node that owns a node's Lease, if one does.
func leaseOwner(ctx context.Context, client *kube.Client, node string) (types.UID, error) {
	var lease kube.Lease
	err := kube.Retry(func() (err error) {
		lease, err = client.Lease(ctx, node)
		return err
	})
	for _, owner := range lease.OwnerReferences {
		if owner.Kind == "Node" {
			return owner.UID, err
		}
	}
	return "", err
}

// isOfDeletedNode reports whether the Node that took the slot is known to be gone. A node
// may not read other Nodes, but the garbage collector deletes a Node's Lease with it.
func (s slot) isOfDeletedNode(ctx context.Context, client *kube.Client, node string) bool {
	if !s.Lease {
		return false
	}
	owner, err := leaseOwner(ctx, client, node)
	// A 404 that is not the API server's own comes from a proxy.
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) || s.isOfAnotherNodeThan(owner)
}

// isOfAnotherNodeThan tells a deleted Node from a new one of the same name.
func (s slot) isOfAnotherNodeThan(uid types.UID) bool {
	return s.Node != "" && uid != "" && s.Node != uid
}

// State is the rollout as one node sees it. The zero value stands for no limit.
type State struct {
	// Limited is set if there is a policy, or may be one.
	Limited bool
	Policy  Policy
	// Err says what could not be read, or what is wrong with the policy.
	Err error
	// Now is the time by the API server's clock.
	Now time.Time

	// SlotsRead is set if the fields below are known.
	SlotsRead bool
	// Holds is set if this restart has the node's slot. WaitingFor is what that slot says.
	Holds      bool
	WaitingFor string
	// Shares is set if another package's restart has the node's slot.
	Shares bool
	// Others are the other nodes that hold a slot, sorted by name.
	Others []string
}

func (s State) isFull() bool { return !s.Holds && !s.Shares && len(s.Others) >= s.Policy.MaxNodes }

// Wait returns nil if the node holds a slot, or may take one, or needs none.
func (s State) Wait() error {
	if !s.Limited || s.Err != nil || s.Holds {
		return s.Err
	}
	switch opens := s.Policy.Window.Opens(s.Now); {
	case s.Policy.Paused:
		return WaitError(waiting + ": the rollout is paused")
	case !opens.IsZero():
		return WaitError(waiting + ": the maintenance window opens on " + opens.Format("Mon 2006-01-02 at 15:04 MST"))
	case s.isFull():
		return WaitError(waiting + heldBy + report.Some(s.Others, 10, len(s.Others)))
	}
	return nil
}

const (
	waiting = "waiting for a slot"
	heldBy  = ", held by "
)

// WaitError means that the node may not restart yet, and that nothing is wrong.
type WaitError string

func (e WaitError) Error() string { return string(e) }

// IsNormalWait reports whether an error is a WaitError.
func IsNormalWait(err error) bool {
	_, waits := errors.AsType[WaitError](err)
	return waits
}

// WithoutHolders returns the message of a WaitError without the nodes that it names.
func WithoutHolders(message string) string {
	message, _, _ = strings.Cut(message, heldBy)
	return message
}
