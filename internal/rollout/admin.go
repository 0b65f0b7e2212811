package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// Status is the state of a cluster's rollout.
type Status struct {
	// Limited is false if the cluster has no policy. The rest is then empty.
	Limited  bool   `json:"limited"`
	MaxNodes int    `json:"maxNodes,omitempty"`
	MinReady string `json:"minReady,omitempty"`
	Paused   bool   `json:"paused"`
	Window   Window `json:"window,omitzero"`
	// Opens is set while the window is closed.
	Opens time.Time `json:"opens,omitzero"`
	Slots []Holder  `json:"slots"`
}

// Holder is a node that has a slot.
type Holder struct {
	Node  string    `json:"node"`
	Since time.Time `json:"since,omitzero"`
	// WaitingFor names the pod that keeps the node from giving its slot back.
	WaitingFor string `json:"waitingFor,omitempty"`
	Revisions
	// Deleted means that the Node is gone, so that another may take the slot.
	Deleted bool `json:"deleted,omitempty"`
}

// Held returns the slots of the nodes that still exist.
func (s Status) Held() []Holder {
	return slices.DeleteFunc(slices.Clone(s.Slots), func(h Holder) bool { return h.Deleted })
}

// ReadStatus reads the policy and the slots. A policy that is not valid is an error.
// If these credentials may not read the policy, Limited is false and there is an error.
func ReadStatus(ctx context.Context, client *kube.Client) (Status, error) {
	status := Status{Slots: []Holder{}}
	object, err := read(ctx, client, policyName)
	if apierrors.IsNotFound(err) {
		return status, nil
	} else if err != nil {
		return status, err
	}
	status.Limited = true
	policy, err := parsePolicy(object.Data)
	if err != nil {
		return status, err
	}
	status.MaxNodes, status.MinReady, status.Paused = policy.MaxNodes, report.Duration(policy.MinReady), policy.Paused
	status.Window, status.Opens = policy.Window, policy.Window.Opens(client.ServerTime())
	if object, err = read(ctx, client, slotsName); err != nil {
		return status, err
	}
	for _, node := range slices.Sorted(maps.Keys(object.Data)) {
		s := parseSlot(object.Data[node])
		waits := slices.DeleteFunc(slices.Sorted(maps.Values(s.Users)), func(text string) bool { return text == "" })
		if s.Users == nil {
			waits = []string{"its entry cannot be read"}
		}
		const longest = 400 // A node can write anything there.
		status.Slots = append(status.Slots, Holder{
			Node: node, Since: s.Since, WaitingFor: report.Clip(strings.Join(waits, "; "), longest),
			Revisions: Revisions{report.Clip(s.Revision, longest), report.Clip(s.Previous, longest)}, Deleted: s.isOfDeletedNode(ctx, client, node),
		})
	}
	return status, nil
}

// SetPaused stops or allows new restarts on every node, and reports whether that is a change.
func SetPaused(ctx context.Context, client *kube.Client, paused, dryRun bool) (changed bool, err error) {
	err = change(ctx, client, policyName, func(data map[string]string) bool {
		before, present := data["paused"]
		delete(data, "paused")
		changed = present
		if paused {
			data["paused"], changed = "true", before != "true"
		}
		return changed && !dryRun
	})
	return changed, explainAbsence(err)
}

// Release frees a node's slot, and reports whether it had one.
func Release(ctx context.Context, client *kube.Client, node string, dryRun bool) (changed bool, err error) {
	err = change(ctx, client, slotsName, func(entries map[string]string) bool {
		_, changed = entries[node]
		delete(entries, node)
		return changed && !dryRun
	})
	return changed, explainAbsence(err)
}

func explainAbsence(err error) error {
	if apierrors.IsNotFound(err) {
		return hint.With(errors.New("this cluster has no rollout policy"), `set one with "hook-sync rollout init --max-nodes 1 | kubectl apply -f -"`)
	}
	return err
}
