package lab

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	stdsync "sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Annotations that change how the stand-in kubelet treats a pod.
const (
	// OwnStatus leaves the pod's status alone, so it stays Pending unless a test sets it.
	OwnStatus = "lab/own-status"
	// ReadyAfter is how long the pod runs before it is Ready, such as "2s" or "1h".
	ReadyAfter = "lab/ready-after"
	// StopAfter is how long the pod takes to terminate.
	StopAfter = "lab/stop-after"
)

// Node is a Node object with its credentials.
type Node struct {
	Name string
	// Kubeconfig is the path of a kubeconfig for system:node:Name.
	Kubeconfig string

	lab *Lab

	mu      stdsync.Mutex
	removed []corev1.Pod
}

// AddNode creates a Ready Node whose kubelet has the API server's version.
// Nothing runs its pods until StartKubelet.
func (l *Lab) AddNode(ctx context.Context, name string) (*Node, error) {
	var version struct {
		GitVersion string `json:"gitVersion"`
	}
	if err := l.Do(ctx, http.MethodGet, "/version", nil, &version); err != nil {
		return nil, err
	}
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: version.GitVersion},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if err := l.Do(ctx, http.MethodPost, "/api/v1/nodes", object, nil); err != nil {
		return nil, fmt.Errorf("cannot create node %q: %w", name, err)
	}
	n := &Node{Name: name, Kubeconfig: l.path("nodes/" + name + ".kubeconfig"), lab: l}
	return n, l.CA.WriteKubeconfig(n.Kubeconfig, l.API.URL, l.CA.Node(name).AuthInfo())
}

// AddLease gives the Node its Lease, as a kubelet does when it registers.
func (n *Node) AddLease(ctx context.Context) error {
	var node corev1.Node
	if err := n.lab.Do(ctx, http.MethodGet, "/api/v1/nodes/"+n.Name, nil, &node); err != nil {
		return err
	}
	return n.lab.Apply(ctx, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %[1]s, namespace: kube-node-lease,
		ownerReferences: [{apiVersion: v1, kind: Node, name: %[1]s, uid: %[2]s}]}}`, n.Name, node.UID))
}

// StartKubelet plays the kubelet's part until stop is called or the lab
// closes: it marks the node's new pods running and completes their deletion.
func (n *Node) StartKubelet() (stop func()) {
	ctx, cancel := context.WithCancel(n.lab.life)
	started, stopping := map[types.UID]bool{}, map[types.UID]bool{}
	n.lab.standIns.Go(func() {
		n.lab.followPods(ctx, n.Name, func(event watch.EventType, pod *corev1.Pod) {
			switch {
			case pod.DeletionTimestamp != nil || event == watch.Deleted:
				if !stopping[pod.UID] {
					stopping[pod.UID] = true
					n.record(pod)
					n.lab.standIns.Go(func() { n.terminate(ctx, pod) })
				}
			case !started[pod.UID] && pod.Status.Phase == corev1.PodPending && pod.Annotations[OwnStatus] == "":
				started[pod.UID] = true
				n.lab.standIns.Go(func() { n.run(ctx, pod) })
			}
		})
	})
	return cancel
}

// Removed gives every pod whose deletion the kubelet has seen begin, in that order.
func (n *Node) Removed() []corev1.Pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.removed)
}

func (n *Node) record(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.removed = append(n.removed, *pod.DeepCopy())
}

func (n *Node) run(ctx context.Context, pod *corev1.Pod) {
	status := RunningStatus(pod, time.Now())
	if delay, err := time.ParseDuration(pod.Annotations[ReadyAfter]); err == nil {
		unready := *status.DeepCopy()
		unready.Conditions[0].Status = corev1.ConditionFalse
		persist(ctx, 0, func() error { return n.lab.SetPodStatus(ctx, pod, unready) })
		persist(ctx, delay, func() error { return n.lab.SetPodStatus(ctx, pod, status) })
		return
	}
	persist(ctx, 0, func() error { return n.lab.SetPodStatus(ctx, pod, status) })
}

func (n *Node) terminate(ctx context.Context, pod *corev1.Pod) {
	delay, _ := time.ParseDuration(pod.Annotations[StopAfter])
	options := metav1.NewDeleteOptions(0)
	options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
	persist(ctx, delay, func() error { return n.lab.Do(ctx, http.MethodDelete, PodPath(pod), options, nil) })
}

// persist sends a request after a delay, and again until it succeeds or its pod is gone.
func persist(ctx context.Context, delay time.Duration, request func() error) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(delay):
	}
	_ = Eventually(ctx, func() error { // A test that needs the result waits for it, and fails there.
		err := request()
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
			return nil
		}
		return err
	})
}

// RunningStatus gives the status of a Ready pod whose containers all started at one time.
func RunningStatus(pod *corev1.Pod, started time.Time) corev1.PodStatus {
	at := metav1.NewTime(started)
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: &at,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: at}},
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at}},
		})
	}
	return status
}
