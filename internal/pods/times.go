package pods

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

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
