package pods

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

// optOutAnnotation, set to "false" on a pod, keeps every restart away from it.
const optOutAnnotation = "hook-sync/restart"

// pod is what the rules need of a Pod, at a small part of its size.
type pod struct {
	namespace, name string
	uid             types.UID
	node            string
	labels          map[string]string
	finalizers      []string
	controller      controller
	hasOwner        bool

	mirror, optedOut, usesEmptyDir bool
	// toleratesCordon means that the scheduler may put the pod on a cordoned node.
	toleratesCordon bool
	// hostPaths holds each hostPath volume, alone and with each subPath of its mounts.
	hostPaths     []string
	containers    []mounts.Container
	finishedInits []finishedInit

	phase              corev1.PodPhase
	ready, terminating bool
	// stopped means that the kubelet is done with a terminating pod.
	stopped bool
	// evicted means that a terminating pod went through the eviction API.
	evicted bool
	// deletedAt is when a terminating pod was asked to go.
	createdAt, deletedAt time.Time
	// graceEnds is when a terminating pod should have stopped.
	graceEnds time.Time
	// startedAt is the start of the oldest container, and zero if none has started.
	startedAt time.Time
	// finishedAt means something only if the pod has finished.
	finishedAt time.Time
}

// controller is the owner that replaces a pod. The zero value stands for none.
type controller struct {
	kind, name string
	uid        types.UID
}

// key is equal for the pods of one controller, and empty for a bare pod.
func (c controller) key() string {
	if c.kind == "" {
		return ""
	}
	return c.kind + "/" + c.name + "/" + string(c.uid)
}

func (p *pod) String() string { return p.namespace + "/" + p.name }

func (p *pod) finished() bool { return p.phase == corev1.PodSucceeded || p.phase == corev1.PodFailed }

func byName(a, b *pod) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
}

func newPod(from *corev1.Pod) *pod {
	_, mirror := from.Annotations[corev1.MirrorPodAnnotationKey]
	grace, containers := from.DeletionGracePeriodSeconds, mounts.ContainersOf(from)
	p := &pod{
		namespace: from.Namespace, name: from.Name, uid: from.UID, node: from.Spec.NodeName,
		labels: from.Labels, finalizers: from.Finalizers, hasOwner: len(from.OwnerReferences) > 0,
		mirror: mirror, optedOut: from.Annotations[optOutAnnotation] == "false",
		usesEmptyDir: slices.ContainsFunc(from.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }),
		containers:   containers, hostPaths: hostPathsOf(&from.Spec, containers), finishedInits: finishedInits(from, containers),
		phase: from.Status.Phase, ready: isReady(&from.Status),
		terminating: from.DeletionTimestamp != nil, stopped: grace != nil && *grace == 0,
		startedAt: oldestStart(from), finishedAt: finishTime(from), createdAt: from.CreationTimestamp.Time,
	}
	p.toleratesCordon = slices.ContainsFunc(from.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
	if p.terminating {
		p.graceEnds = from.DeletionTimestamp.Time
		p.deletedAt = p.graceEnds.Add(-time.Duration(*cmp.Or(grace, new(int64))) * time.Second)
		p.evicted = slices.ContainsFunc(from.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
		})
	}
	if owner := metav1.GetControllerOfNoCopy(from); owner != nil {
		p.controller = controller{owner.Kind, owner.Name, owner.UID}
		p.mirror = p.mirror || owner.Kind == "Node" && owner.APIVersion == "v1"
	}
	return p
}

func isReady(status *corev1.PodStatus) bool {
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return status.Phase == corev1.PodRunning &&
		!slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
}
