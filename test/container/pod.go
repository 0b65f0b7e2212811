package container

import (
	"cmp"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AddHostPath makes a pod's first container mount a hostPath.
func AddHostPath(pod *corev1.Pod, hostPath string, mount corev1.VolumeMount) {
	mount.Name = fmt.Sprint("volume-", len(pod.Spec.Volumes))
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name: mount.Name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}},
	})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, mount)
}

// SpecOf describes a pod's first container, as the kubelet would to its runtime.
// It does not expand subPathExpr.
func SpecOf(dir string, pod *corev1.Pod) Spec {
	first := pod.Spec.Containers[0]
	spec := Spec{Dir: dir, PodUID: cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID)), Name: first.Name}
	for _, mount := range first.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil {
				spec.Binds = append(spec.Binds, Bind{
					From: path.Join(volume.HostPath.Path, mount.SubPath), To: mount.MountPath, Propagates: mount.MountPropagation != nil,
				})
			}
		}
	}
	return spec
}

// Status is what the kubelet would report for the container.
func (c *Container) Status(name string, started time.Time) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: name, ContainerID: "containerd://" + c.ID, Ready: true,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}},
	}
}
