package pods

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

// optOutAnnotation, set to "false" on a pod, keeps every restart away from it.
const optOutAnnotation = "hook-sync/restart"

// pod is what the rules need of a Pod, at a small part of its size.
type pod struct {
	namespace, name string
	uid             types.UID
	labels          map[string]string
	finalizers      []string
	controller      controller
	hasOwner        bool
	restartPolicy   corev1.RestartPolicy
	template        template

	mirror, optedOut, usesEmptyDir bool
	tolerations                    []corev1.Toleration
	// pinned means that a replacement can run only on this node.
	pinned bool
	// hostPaths holds each hostPath volume, alone and with each subPath of its mounts.
	hostPaths     []hostPath
	containers    []mounts.Container
	finishedInits []finishedInit
	// findings say what the containers hold. They are nil until that has been looked at.
	findings []mounts.Finding

	phase              corev1.PodPhase
	ready, terminating bool
	// readySince and restarts change whenever the pod has been down, even if nobody watched.
	readySince time.Time
	restarts   int32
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
	// starts has the last start of each container and init container, or is nil if one has none.
	starts []time.Time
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

// Owner is equal for the pods that replace one another. It leaves the controller's UID
// out, because an upgrade may create the controller again. A bare pod has no Kind, and its own name.
type Owner struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (p *pod) owner() Owner {
	return Owner{p.namespace, p.controller.kind, cmp.Or(p.controller.name, p.name)}
}

// template is what a pod shows of the template that it was made from.
type template struct {
	Hash   string `json:"hash,omitempty"`
	Images string `json:"images,omitempty"`
}

func (p *pod) String() string { return p.namespace + "/" + p.name }

func (p *pod) finished() bool { return p.phase == corev1.PodSucceeded || p.phase == corev1.PodFailed }

func byName(a, b *pod) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
}

func newPod(from *corev1.Pod, paths *pathMatcher) *pod {
	_, mirror := from.Annotations[corev1.MirrorPodAnnotationKey]
	grace, containers := from.DeletionGracePeriodSeconds, mounts.ContainersOf(from)
	p := &pod{
		namespace: from.Namespace, name: from.Name, uid: from.UID,
		labels: from.Labels, finalizers: from.Finalizers, hasOwner: len(from.OwnerReferences) > 0,
		mirror: mirror, optedOut: from.Annotations[optOutAnnotation] == "false",
		usesEmptyDir: slices.ContainsFunc(from.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }),
		containers:   containers, hostPaths: paths.of(containers), finishedInits: finishedInits(from, containers),
		restartPolicy: from.Spec.RestartPolicy, template: templateOf(from), tolerations: from.Spec.Tolerations, phase: from.Status.Phase,
		terminating: from.DeletionTimestamp != nil, stopped: grace != nil && *grace == 0,
		startedAt: oldestStart(from), finishedAt: finishTime(from), createdAt: from.CreationTimestamp.Time,
	}
	p.ready, p.readySince = readiness(&from.Status)
	p.starts = allStarts(from)
	for _, c := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		p.restarts += c.RestartCount
	}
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
	p.pinned = p.controller.kind == "DaemonSet" || namesOneNode(&from.Spec)
	return p
}

func readiness(status *corev1.PodStatus) (ready bool, since time.Time) {
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
	}
	return status.Phase == corev1.PodRunning &&
		!slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready }), time.Time{}
}

func templateOf(from *corev1.Pod) template {
	var images []string
	for _, c := range slices.Concat(from.Spec.InitContainers, from.Spec.Containers) {
		images = append(images, c.Image)
	}
	return template{from.Labels["controller-revision-hash"], strings.Join(images, ", ")}
}

// namesOneNode reports whether a pod asks the scheduler for one node by its name.
func namesOneNode(spec *corev1.PodSpec) bool {
	if spec.NodeSelector[corev1.LabelHostname] != "" {
		return true
	}
	if a := spec.Affinity; a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	terms := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	return len(terms) == 1 && slices.ContainsFunc(slices.Concat(terms[0].MatchExpressions, terms[0].MatchFields), func(r corev1.NodeSelectorRequirement) bool {
		return (r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField) && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
	})
}

// cordonTaint is what a cordon means to the scheduler.
var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// tolerates knows that a DaemonSet's controller makes each of its pods tolerate a cordon.
func (p *pod) tolerates(taint corev1.Taint) bool {
	return taint == cordonTaint && p.controller.kind == "DaemonSet" ||
		slices.ContainsFunc(p.tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Logger{}, &taint, true) })
}

// podSet holds pods by UID.
type podSet map[types.UID]*pod

func (set podSet) sorted() []*pod { return slices.SortedFunc(maps.Values(set), byName) }

// byOwner groups the pods, each group sorted by name.
func (set podSet) byOwner() map[Owner][]*pod {
	groups := map[Owner][]*pod{}
	for _, p := range set.sorted() {
		groups[p.owner()] = append(groups[p.owner()], p)
	}
	return groups
}

// oldestStart counts a completed init container, which holds no mount any
// more, only when nothing else has started.
func oldestStart(from *corev1.Pod) time.Time {
	var lasting, completed []time.Time
	for i, container := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		at, started := lastStart(&container)
		if !started {
			continue
		}
		if !plausible(at) {
			at = acceptedAt(from)
		}
		if i < len(from.Status.InitContainerStatuses) && container.State.Terminated != nil {
			completed = append(completed, at)
		} else {
			lasting = append(lasting, at)
		}
	}
	switch {
	case len(lasting) > 0:
		return slices.MinFunc(lasting, time.Time.Compare)
	case len(completed) > 0:
		return slices.MinFunc(completed, time.Time.Compare)
	case from.Status.Phase == corev1.PodRunning && len(from.Status.ContainerStatuses) == 0:
		return acceptedAt(from)
	}
	return time.Time{}
}

func lastStart(c *corev1.ContainerStatus) (at time.Time, started bool) {
	if c.State.Running != nil {
		return c.State.Running.StartedAt.Time, true
	}
	if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil {
		if !plausible(ended.StartedAt.Time) {
			return ended.FinishedAt.Time, true // It failed to start, and this is when it was tried.
		}
		return ended.StartedAt.Time, true
	}
	return time.Time{}, c.ContainerID != "" || c.RestartCount > 0 || c.Ready
}

// acceptedAt is the earliest that a container of the pod can have started.
func acceptedAt(from *corev1.Pod) time.Time {
	if at := from.Status.StartTime; at != nil && plausible(at.Time) {
		return at.Time
	}
	return from.CreationTimestamp.Time
}

// finishTime is when the last container ended. A pod that the kubelet evicted
// or rejected may not say, and then its last known change stands in.
func finishTime(from *corev1.Pod) time.Time {
	var times []time.Time
	for _, container := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		if ended := container.State.Terminated; ended != nil && plausible(ended.FinishedAt.Time) {
			times = append(times, ended.FinishedAt.Time)
		}
	}
	if len(times) == 0 || len(times) < len(from.Status.InitContainerStatuses)+len(from.Status.ContainerStatuses) {
		times = append(times, acceptedAt(from))
		for _, condition := range from.Status.Conditions {
			times = append(times, condition.LastTransitionTime.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func allStarts(from *corev1.Pod) (starts []time.Time) {
	for _, container := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		at, _ := lastStart(&container)
		if !plausible(at) {
			return nil
		}
		starts = append(starts, at)
	}
	return starts
}

// finishedInit is an init container that has ended. It holds no mount any more,
// but may have installed files through one.
type finishedInit struct {
	startedAt time.Time
	mounts    []mounts.Mount
}

func finishedInits(from *corev1.Pod, containers []mounts.Container) (inits []finishedInit) {
	for _, status := range from.Status.InitContainerStatuses {
		i := slices.IndexFunc(containers, func(c mounts.Container) bool { return c.Name == status.Name })
		at, _ := lastStart(&status)
		if i >= 0 && status.State.Terminated != nil && plausible(at) {
			inits = append(inits, finishedInit{at, containers[i].Mounts})
		}
	}
	return inits
}

// clockTolerance is how far two clocks may differ before one of them counts as wrong.
const clockTolerance = time.Minute

// inFuture reports whether a time cannot be right, unless the clock is wrong now.
func inFuture(at, now time.Time) bool { return at.Sub(now) > clockTolerance }

// plausible reports whether a time can be one at which a container started or
// ended. A runtime reports 1970 for a container that failed to start, and a node
// without a hardware clock begins there too.
func plausible(at time.Time) bool { return at.Year() >= 2015 }
