package lab

import (
	"context"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// schedule plays the scheduler's part for pods that have only one place to
// go: a DaemonSet's, and those that select a node by its hostname label. The
// latter wait while their node is cordoned.
func (l *Lab) schedule(ctx context.Context) {
	l.followPods(ctx, "", func(event watch.EventType, pod *corev1.Pod) {
		name, daemon := destination(pod)
		if event != watch.Added || name == "" {
			return
		}
		l.standIns.Go(func() {
			persist(ctx, 0, func() error {
				var node corev1.Node
				if err := l.Do(ctx, http.MethodGet, "/api/v1/nodes/"+name, nil, &node); err != nil {
					return err
				}
				if node.Spec.Unschedulable && !daemon {
					return errors.New("the node is cordoned")
				}
				return l.Do(ctx, http.MethodPost, PodPath(pod)+"/binding", &corev1.Binding{
					ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
					Target:     corev1.ObjectReference{Kind: "Node", Name: name},
				}, nil)
			})
		})
	})
}

func destination(pod *corev1.Pod) (node string, daemon bool) {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			if len(term.MatchFields) > 0 {
				return term.MatchFields[0].Values[0], true
			}
		}
	}
	return pod.Spec.NodeSelector[corev1.LabelHostname], false
}
