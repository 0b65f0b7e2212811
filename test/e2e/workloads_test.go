package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/test/lab"
)

type change func(*corev1.Pod)

// newPod describes a stale pod: it has run for an hour, mounts the snap's data
// and has a controller of its own, of a kind that nothing in the lab acts on.
func (w *world) newPod(name string, changes ...change) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{NodeName: w.name, Containers: []corev1.Container{{Name: "main", Image: "image"}}},
	}
	usual := []change{ownedBy("Agent", name), mounting(w.data("current/cni")), startedAgo(time.Hour)}
	for _, apply := range append(usual, changes...) {
		apply(pod)
	}
	return pod
}

func (w *world) pod(name string, changes ...change) *corev1.Pod {
	w.Helper()
	pod := w.newPod(name, changes...)
	w.check(w.lab.CreatePod(w.Context(), pod))
	return pod
}

// ownedBy names an owner in a group that the garbage collector cannot look up, so it keeps the pod.
func ownedBy(kind, name string) change {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: "example.com/v1", Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true),
		}}
	}
}

func bare(p *corev1.Pod)      { p.OwnerReferences = nil }
func pending(p *corev1.Pod)   { p.Status = corev1.PodStatus{Phase: corev1.PodPending} }
func finalized(p *corev1.Pod) { p.Finalizers = []string{"example.com/hold"} }

func withEmptyDir(p *corev1.Pod) {
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
}

func mounting(path string) change {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}
	}
}

func subPath(path string) change {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host", SubPath: path}}
	}
}

func startedAgo(ago time.Duration) change {
	return func(p *corev1.Pod) { p.Status = lab.RunningStatus(p, time.Now().Add(-ago)) }
}

func finishedAgo(phase corev1.PodPhase, ago time.Duration) change {
	return func(p *corev1.Pod) {
		p.Spec.RestartPolicy = corev1.RestartPolicyNever
		p.Status = corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{
			Name: "main", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				StartedAt: metav1.NewTime(time.Now().AddDate(0, 0, -7)), FinishedAt: metav1.NewTime(time.Now().Add(-ago)),
			}},
		}}}
	}
}

func annotated(key, value string) change {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

func onNode(node string) change           { return func(p *corev1.Pod) { p.Spec.NodeName = node } }
func inNamespace(namespace string) change { return func(p *corev1.Pod) { p.Namespace = namespace } }

// workload creates a real controller whose pods mount the snap's data on this
// node, and are Ready a moment after they start.
func (w *world) workload(kind, name string, replicas int) {
	w.Helper()
	spec, place := fmt.Sprintf("replicas: %d", replicas), "nodeName: NAME"
	if kind == "DaemonSet" {
		spec, place = "", "nodeSelector: {kubernetes.io/hostname: NAME}"
	}
	w.apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, namespace: NAME}
spec:
  %[3]s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}, annotations: {%[6]s: 150ms}}
    spec:
      %[4]s
      containers: [{name: main, image: image}]
      volumes: [{name: host, hostPath: {path: %[5]q}}]
`, kind, name, spec, place, w.data("current/cni"), lab.ReadyAfter))
}

// budget lets none of the app's pods go, and waits until its controller has said so.
func (w *world) budget(name, app string) {
	w.Helper()
	w.unobservedBudget(name, app)
	w.eventually(func() error {
		var budget policyv1.PodDisruptionBudget
		w.do(http.MethodGet, w.budgetPath(name), nil, &budget)
		if budget.Status.ObservedGeneration != budget.Generation {
			return fmt.Errorf("budget %s is not observed", name)
		}
		return nil
	})
}

func (w *world) unobservedBudget(name, app string) {
	w.Helper()
	w.apply(fmt.Sprintf(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %s, namespace: NAME}
spec: {minAvailable: 9, selector: {matchLabels: {app: %s}}}
`, name, app))
}

func (w *world) budgetPath(name string) string {
	return "/apis/policy/v1/namespaces/" + w.name + "/poddisruptionbudgets/" + name
}

func (w *world) podsOn(node string) []corev1.Pod {
	w.Helper()
	pods, err := w.lab.Pods(w.Context(), node)
	w.check(err)
	return pods
}

func serving(p corev1.Pod) bool {
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// awaitReady waits until the node has exactly n pods, all Ready.
func (w *world) awaitReady(n int) (pods []corev1.Pod) {
	w.Helper()
	w.eventually(func() error {
		pods = w.podsOn(w.name)
		if len(pods) != n || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !serving(p) }) {
			return fmt.Errorf("want %d Ready pods among %d", n, len(pods))
		}
		return nil
	})
	return pods
}

// wantLeft compares the names of the node's pods that are not terminating.
func (w *world) wantLeft(node string, want ...string) {
	w.Helper()
	var got []string
	for _, p := range w.podsOn(node) {
		if p.DeletionTimestamp == nil {
			got = append(got, p.Name)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		w.Fatalf("left on %s: %s; want %s", node, strings.Join(got, " "), strings.Join(want, " "))
	}
}

// wantRestartedOnce checks that the pods removed since the kubelet's nth are
// exactly these, and that each has a Ready replacement.
func (w *world) wantRestartedOnce(n int, stale []corev1.Pod) {
	w.Helper()
	w.awaitReady(len(stale))
	uids := func(pods []corev1.Pod) (list []string) {
		for _, p := range pods {
			list = append(list, p.Name+"/"+string(p.UID))
		}
		slices.Sort(list)
		return list
	}
	if got, want := uids(w.node.Removed()[n:]), uids(stale); !slices.Equal(got, want) {
		w.Fatalf("removed %q, want %q", got, want)
	}
}
