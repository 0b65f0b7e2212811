package pods

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// podSet holds pods by UID.
type podSet map[types.UID]*pod

// put is the only way to add a pod, and it checks the pod's node again: without
// NodeRestriction, the server would let us delete another node's pod.
func (set podSet) put(q kube.PodQuery, p *corev1.Pod) {
	if q.AllNodes || p.Spec.NodeName == q.Node {
		set[p.UID] = newPod(p)
	}
}

func (set podSet) sorted() []*pod { return slices.SortedFunc(maps.Values(set), byName) }

// siblingsOf gives the other pods of a pod's controller, sorted by name.
func (set podSet) siblingsOf(p *pod) (siblings []*pod) {
	for _, other := range set {
		if p.controller.kind != "" && p.controller == other.controller && p.namespace == other.namespace && p.uid != other.uid {
			siblings = append(siblings, other)
		}
	}
	slices.SortFunc(siblings, byName)
	return siblings
}
