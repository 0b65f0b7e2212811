package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// ownNode is this machine's Node as the server has it. Its methods write only what differs.
type ownNode struct {
	*corev1.Node
	client *kube.Client
}

// update writes one package's report, and what sums up all of them.
func (n *ownNode) update(ctx context.Context, local Node, next published, now time.Time) error {
	all := map[string]string{}
	maps.Copy(all, n.Annotations)
	all[annotationKey(local.Name)] = next.Annotation
	wanted := map[string]*string{annotationKey(local.Name): &next.Annotation}
	var reports []PackageReport
	for _, r := range packageReports(all) {
		if local.isAbandoned(r, next.Removed) {
			wanted[r.key] = nil
		} else {
			reports = append(reports, r)
		}
	}
	sum := annotation{Summary: sumUp(reports)}
	for _, r := range reports {
		sum.Packages = append(sum.Packages, r.Name)
	}
	wanted[Annotation] = new(sum.encode())
	annotateErr := n.annotate(ctx, wanted)
	if apierrors.IsConflict(annotateErr) {
		return annotateErr
	}
	return cmp.Or(annotateErr, n.setConditions(ctx, n.sharedConditions(next.Conditions, reports), now))
}

// sharedConditions adjusts one package's conditions to what the others have reported. All but
// HooksInSync are about the whole node, and another package may know what this one cannot find out.
func (n *ownNode) sharedConditions(own []condition, reports []PackageReport) (shared []condition) {
	knownToOthers := map[corev1.NodeConditionType]bool{
		MountsFresh:             sumUp(reports).MountsChecked,
		ServingCertificateValid: len(reports) > 1 && conditionOf(n.Node, ServingCertificateValid).Type != "",
	}
	for _, c := range own {
		if c.Type == HooksInSync {
			shared = append(shared, hooksCondition(reports))
		} else if c.Status != corev1.ConditionUnknown || !knownToOthers[c.Type] {
			shared = append(shared, c)
		}
	}
	return shared
}

type nodePatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		// Annotations has nil for one that is to be removed.
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []corev1.NodeCondition `json:"conditions"`
	} `json:"status,omitzero"`
}

// patch is refused if the Node has changed since we worked out what it lacks.
func (n *ownNode) patch(ctx context.Context, change nodePatch, subresource ...string) error {
	change.Metadata.ResourceVersion = n.ResourceVersion
	body, _ := json.Marshal(change) // Strings and times of our own always encode.
	node, err := n.client.PatchNode(ctx, n.Name, body, false, subresource...)
	if err == nil {
		n.Node = node
	}
	return kube.Cause(err)
}

func (n *ownNode) annotate(ctx context.Context, wanted map[string]*string) error {
	maps.DeleteFunc(wanted, func(key string, value *string) bool { return value != nil && n.Annotations[key] == *value })
	if len(wanted) == 0 {
		return nil
	}
	var change nodePatch
	change.Metadata.Annotations = wanted
	if err := n.patch(ctx, change); err != nil {
		return fmt.Errorf("cannot annotate node %q: %w", n.Name, err)
	}
	return nil
}

func (n *ownNode) setConditions(ctx context.Context, wanted []condition, now time.Time) error {
	var changed []corev1.NodeCondition
	for _, want := range wanted {
		c := conditionOf(n.Node, want.Type)
		if (condition{c.Type, c.Status, c.Reason, c.Message}) == want {
			continue
		}
		if c.Status != want.Status {
			c.LastTransitionTime = metav1.NewTime(now)
		}
		c.Type, c.Status, c.Reason, c.Message, c.LastHeartbeatTime = want.Type, want.Status, want.Reason, want.Message, metav1.NewTime(now)
		changed = append(changed, c)
	}
	if len(changed) == 0 {
		return nil
	}
	var change nodePatch
	change.Status.Conditions = changed
	if err := n.patch(ctx, change, "status"); err != nil {
		return fmt.Errorf("cannot set the conditions of node %q: %w", n.Name, err)
	}
	return nil
}
