package pods

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// podWith parses a status in which @N stands for N o'clock. The pod was created at 1.
func podWith(t *testing.T, status string) *pod {
	t.Helper()
	status = strings.ReplaceAll(status, "EPOCH", `"1970-01-01T00:00:00Z"`)
	parts := strings.Split("{metadata: {creationTimestamp: @1}, status: {"+status+"}}", "@")
	for i, part := range parts[1:] {
		parts[i+1] = `"2026-01-01T0` + part[:1] + `:00:00Z"` + part[1:]
	}
	var from corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(strings.Join(parts, "")), &from); err != nil {
		t.Fatal(err)
	}
	return newPod(&from, newPathMatcher(Node{}))
}

func hour(at time.Time) int { return at.UTC().Hour() }

func TestAPodIsAsOldAsTheOldestContainerThatHoldsItsMounts(t *testing.T) {
	const main = "containerStatuses: [{state: {running: {startedAt: @5}}}]"
	for status, want := range map[string]int{
		"":                              0,
		"phase: Pending, startTime: @2": 0,
		"phase: Pending, containerStatuses: [{state: {waiting: {}}}]":                                       0,
		"startTime: @2, containerStatuses: [{lastState: {terminated: {startedAt: EPOCH, finishedAt: @4}}}]": 4,
		"startTime: @2, containerStatuses: [{state: {terminated: {startedAt: EPOCH, finishedAt: EPOCH}}}]":  2,
		"startTime: EPOCH, containerStatuses: [{state: {running: {startedAt: EPOCH}}}]":                     1,
		"phase: Running":                1,
		"phase: Running, startTime: @2": 2,
		main:                            5,
		"startTime: @2, containerStatuses: [{state: {running: {}}}]":                                         2,
		"containerStatuses: [{state: {running: {startedAt: @5}}}, {state: {running: {startedAt: @3}}}]":      3,
		"containerStatuses: [{state: {waiting: {}}, lastState: {terminated: {startedAt: @4}}}]":              4,
		"containerStatuses: [{state: {running: {startedAt: @5}}, lastState: {terminated: {startedAt: @4}}}]": 5,
		"initContainerStatuses: [{state: {terminated: {startedAt: @2}}}]":                                    2,
		"initContainerStatuses: [{state: {terminated: {startedAt: @2}}}], " + main:                           5,
		"initContainerStatuses: [{state: {running: {startedAt: @2}}}], " + main:                              2,
	} {
		if got := hour(podWith(t, status).startedAt); got != want {
			t.Errorf("%s: started at %d, want %d", status, got, want)
		}
	}
}

func TestAPodFinishesWithItsLastContainer(t *testing.T) {
	const ended = "{state: {terminated: {finishedAt: @4}}}"
	for status, want := range map[string]int{
		"":              1,
		"startTime: @2": 2,
		"startTime: @2, conditions: [{lastTransitionTime: @6}]":                                                 6,
		"conditions: [{lastTransitionTime: @6}], containerStatuses: [" + ended + "]":                            4,
		"containerStatuses: [{state: {terminated: {finishedAt: @5}}}, " + ended + "]":                           5,
		"conditions: [{lastTransitionTime: @6}], containerStatuses: [{state: {terminated: {}}}, " + ended + "]": 6,
	} {
		if got := hour(podWith(t, status).finishedAt); got != want {
			t.Errorf("%s: finished at %d, want %d", status, got, want)
		}
	}
}

func TestOurPodIsFoundInTheMountTable(t *testing.T) {
	const ofAnother = "90 25 8:1 /var/lib/kubelet/pods/theirs/etc-hosts /host/etc/hosts rw - ext4 /dev/sda1 rw\n"
	const ours = "91 25 8:1 /var/lib/kubelet/pods/ours/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw\n"
	if got := podInMounts(ofAnother + ours); got != "ours" {
		t.Errorf("got %q", got)
	}
	if got := podInMounts(ofAnother); got != "" {
		t.Errorf("outside a pod, got %q", got)
	}
}

func TestWhichPodsCanComeBackOnlyHere(t *testing.T) {
	const affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}"
	for spec, want := range map[string]bool{
		"":                           false,
		"nodeSelector: {pool: edge}": false,
		"nodeSelector: {kubernetes.io/hostname: a}":                                                                true,
		fmt.Sprintf(affinity, "{matchFields: [{key: metadata.name, operator: In, values: [a]}]}"):                  true,
		fmt.Sprintf(affinity, "{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}"):    true,
		fmt.Sprintf(affinity, "{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a, b]}]}"): false,
		fmt.Sprintf(affinity, "{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [b]}]}"): false,
	} {
		var from corev1.PodSpec
		if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &from); err != nil || namesOneNode(&from) != want {
			t.Errorf("%s: want %t (%v)", spec, want, err)
		}
	}
}
