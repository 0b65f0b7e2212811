package status

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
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

func (n ownNode) annotate(ctx context.Context, value string) error {
	if n.Annotations[Annotation] == value {
		return nil
	}
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {"annotations": {Annotation: value}}})
	if err == nil {
		_, err = n.client.PatchNode(ctx, n.Name, patch, false)
	}
	if err != nil {
		return fmt.Errorf("cannot annotate node %q: %w", n.Name, kube.Cause(err))
	}
	return nil
}

func (n ownNode) setConditions(ctx context.Context, wanted []condition, now time.Time) error {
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
	patch, err := json.Marshal(map[string]map[string][]corev1.NodeCondition{"status": {"conditions": changed}})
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
