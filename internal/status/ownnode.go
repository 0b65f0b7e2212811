package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// ownNode is this machine's Node as the server has it. Its methods write only what differs.
type ownNode struct {
	*corev1.Node
	client *kube.Client
}

func openNode(ctx context.Context, cluster kube.Options, credentials *kube.Credentials) (ownNode, error) {
	client, err := kube.Connect(credentials)
	if err != nil {
		return ownNode{}, err
	}
	var node *corev1.Node
	name, err := client.NodeName(ctx, cluster)
	if err == nil {
		node, err = client.FindNode(ctx, name)
	}
	if err == nil && node == nil {
		err = fmt.Errorf("these credentials may not get node %q", name.Name)
	}
	if err != nil {
		client.Close()
	}
	return ownNode{node, client}, err
}

// publish writes one package's report. Another package may write at the same
// time, so each patch applies only to the Node that it was worked out from.
func (n *ownNode) publish(ctx context.Context, local Node, next published, now time.Time) error {
	for {
		err := n.tryPublish(ctx, local, next, now)
		if !apierrors.IsConflict(err) {
			return err
		}
		node, err := n.client.Node(ctx, n.Name)
		if err != nil {
			return fmt.Errorf("cannot get node %q: %w", n.Name, kube.Cause(err))
		}
		n.Node = node
	}
}

func (n *ownNode) tryPublish(ctx context.Context, local Node, next published, now time.Time) error {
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
	text, err := sum.encode()
	if err != nil {
		return err
	}
	wanted[Annotation] = &text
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

// nodePatch holds a resourceVersion, so the server refuses it if the Node has changed.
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

func (n *ownNode) annotate(ctx context.Context, wanted map[string]*string) error {
	maps.DeleteFunc(wanted, func(key string, value *string) bool { return value != nil && n.Annotations[key] == *value })
	if len(wanted) == 0 {
		return nil
	}
	var change nodePatch
	change.Metadata.ResourceVersion, change.Metadata.Annotations = n.ResourceVersion, wanted
	patch, err := json.Marshal(change)
	if err != nil {
		return err
	}
	node, err := n.client.PatchNode(ctx, n.Name, patch, false)
	if err != nil {
		return fmt.Errorf("cannot annotate node %q: %w", n.Name, kube.Cause(err))
	}
	n.Node = node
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
	change.Metadata.ResourceVersion, change.Status.Conditions = n.ResourceVersion, changed
	patch, err := json.Marshal(change)
	if err == nil {
		// A strategic patch merges the list by type. A plain one would replace it, Ready and all.
		err = n.client.Request(http.MethodPatch).Resource("nodes").Name(n.Name).SubResource("status").Param("fieldManager", kube.FieldManager).
			SetHeader("Content-Type", string(types.StrategicMergePatchType)).Body(patch).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("cannot set the conditions of node %q: %w", n.Name, kube.Cause(err))
	}
	return nil
}
