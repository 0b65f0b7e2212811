package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/container"
	"github.com/hook-sync/hook-sync/test/lab"
)

// starter plays the kubelet for a new pod, and returns the status to give it.
type starter func(pod *corev1.Pod) (corev1.PodStatus, error)

// runDaemonSet keeps one pod on the node, which mounts hostPath. It returns once
// the first pod is there. first starts that one, and later its replacements.
func (m *machine) runDaemonSet(name, hostPath string, first, later starter) {
	serial := 0
	create := func(start starter) error {
		serial++
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "kube-system", Name: fmt.Sprintf("%s-%s-%d", name, m.name, serial),
				Annotations:     map[string]string{lab.OwnStatus: "true"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, UID: "uid", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: m.name, Containers: []corev1.Container{{Name: name, Image: name}}},
		}
		container.AddHostPath(pod, hostPath, corev1.VolumeMount{MountPath: "/host"})
		if err := m.lab.CreatePod(m.ctx, pod); err != nil {
			return err
		}
		status, err := start(pod)
		if err != nil {
			return err
		}
		return m.lab.SetPodStatus(m.ctx, pod, status)
	}
	m.do(func() error { return create(first) })
	go func() {
		for m.ctx.Err() == nil {
			if pods, err := m.lab.Pods(m.ctx, m.name); err == nil && len(pods) == 0 {
				_ = create(later) // The story fails if it needed this pod.
			}
			<-time.After(100 * time.Millisecond)
		}
	}()
}

// inContainer starts a process that really has the pod's mounts.
func (m *machine) inContainer(pod *corev1.Pod) (corev1.PodStatus, error) {
	c, err := container.Start(container.SpecOf(m.root, pod))
	if err != nil {
		return corev1.PodStatus{}, err
	}
	status := lab.RunningStatus(pod, time.Now())
	status.ContainerStatuses[0].ContainerID = "containerd://" + c.ID
	return status, nil
}

func readyForAnHour(pod *corev1.Pod) (corev1.PodStatus, error) {
	return lab.RunningStatus(pod, time.Now().Add(-time.Hour)), nil
}

func ready(pod *corev1.Pod) (corev1.PodStatus, error) {
	return lab.RunningStatus(pod, time.Now()), nil
}

func crashing(pod *corev1.Pod) (corev1.PodStatus, error) {
	status := lab.RunningStatus(pod, time.Now())
	status.Conditions[0].Status = corev1.ConditionFalse
	status.ContainerStatuses[0].Ready = false
	status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	return status, nil
}
