package lab_test

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

const daemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: default}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: agent}]}
`

func TestLabReplacesADeletedPod(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, err := lab.Start(ctx, lab.Options{})
	check(err)
	defer l.Close()
	node, err := l.AddNode(ctx, "node-a")
	check(err)
	node.StartKubelet()
	check(l.Apply(ctx, daemonSet))

	var last corev1.Pod
	newPodRuns := func() error {
		pods, err := l.Pods(ctx, node.Name)
		if err != nil {
			return err
		}
		if len(pods) != 1 || pods[0].UID == last.UID || pods[0].Status.Phase != corev1.PodRunning {
			return fmt.Errorf("no new pod is running among %d", len(pods))
		}
		last = pods[0]
		return nil
	}
	check(lab.Eventually(ctx, newPodRuns))
	first := last
	check(l.Do(ctx, http.MethodDelete, lab.PodPath(&first), nil, nil))
	check(lab.Eventually(ctx, newPodRuns))
	if removed := node.Removed(); len(removed) != 1 || removed[0].UID != first.UID {
		t.Errorf("the kubelet saw %d pods removed, want only %s", len(removed), first.Name)
	}
}
