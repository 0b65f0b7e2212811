package mounts_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/test/container"
)

// An Inspector begins with the mount table that it read last. These tests use that
// to put a change between the reading of the table and the look at the path.

func (r *rig) inspectorOfThisMoment() *mounts.Inspector {
	in := &mounts.Inspector{Processes: new(mounts.Processes)}
	in.Inspect(nil)
	return in
}

func (r *rig) wantStatuses(in *mounts.Inspector, pods []*corev1.Pod, want ...mounts.Status) {
	r.Helper()
	r.check(in.Processes.Scan())
	var containers []mounts.Container
	for _, pod := range pods {
		containers = append(containers, mounts.ContainersOf(pod)...)
	}
	findings := in.Inspect(containers)
	if !slices.EqualFunc(findings, want, func(f mounts.Finding, status mounts.Status) bool { return f.Status == status }) {
		r.Errorf("got %+v, want %v", findings, want)
	}
}

func TestAnOutdatedMountTableMakesNoMountStale(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	r := newRig(t)
	in := r.inspectorOfThisMoment()
	r.sh("mkdir late; mount -t tmpfs tmpfs late")
	pod := r.newPod("late", corev1.VolumeMount{MountPath: "/data"})
	r.start(pod)

	// The table differs from the runtime's, and that is doubt.
	r.wantStatuses(in, []*corev1.Pod{pod}, mounts.Unknown)
	r.want(pod, "fresh")
}

func TestAMountIsStaleOnlyIfBothLooksAgree(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	r := newRig(t)
	r.sh("mkdir replaced covered")
	pods := []*corev1.Pod{
		r.newPod("replaced", corev1.VolumeMount{MountPath: "/data"}),
		r.newPod("covered", corev1.VolumeMount{MountPath: "/data"}),
	}
	for _, pod := range pods {
		r.start(pod)
	}
	r.sh("mv replaced old; mkdir replaced")
	in := r.inspectorOfThisMoment()
	r.sh("mount -t tmpfs tmpfs covered")

	r.wantStatuses(in, pods, mounts.Stale, mounts.Unknown)
	r.wantStatuses(in, pods, mounts.Stale, mounts.Stale)
}
