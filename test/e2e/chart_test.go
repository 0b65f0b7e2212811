//go:build automation

// These tests need Helm, so "make test-automation" runs them.

package e2e_test

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/hook-sync/hook-sync/test/lab"
)

const chart = "../../packaging/helm"

func (w *world) tryHelm(args ...string) (string, error) {
	cmd := exec.CommandContext(w.Context(), cmp.Or(os.Getenv("HELM"), "helm"), args...)
	cmd.Env = []string{"HOME=" + w.TempDir(), "KUBECONFIG=" + w.lab.AdminKubeconfig}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (w *world) helm(args ...string) string {
	w.Helper()
	out, err := w.tryHelm(args...)
	if err != nil {
		w.Fatalf("helm %q: %v\n%s", args, err, out)
	}
	return out
}

// rolloutObjects returns each object but the DaemonSet, by kind and name, and without Helm's annotation.
func (w *world) rolloutObjects(manifests string) map[string]unstructured.Unstructured {
	objects := map[string]unstructured.Unstructured{}
	for text := range strings.SplitSeq(manifests, "---\n") {
		var o unstructured.Unstructured
		w.check(yaml.Unmarshal([]byte(text), &o.Object))
		if o.Object != nil && o.GetKind() != "DaemonSet" {
			o.SetAnnotations(nil)
			objects[o.GetKind()+" "+o.GetNamespace()+"/"+o.GetName()] = o
		}
	}
	return objects
}

func TestAutomationChartHasTheObjectsOfRolloutInit(t *testing.T) {
	w := newWorld(t)
	w.helm("lint", "--strict", chart)
	for values, flags := range map[string]string{
		"restart.stale=false":                     "",
		"restart.stale=true,rollout.create=false": "",
		"restart.stale=true":                      "--max-nodes 1",
		"restart.stale=true,rollout.maxNodes=3,rollout.minReady=2m,rollout.days=mon\\,tue,rollout.startTime=02:00," +
			"rollout.endTime=05:00,rollout.timeZone=Europe/Berlin": "--max-nodes 3 --min-ready 2m --days mon,tue --start-time 02:00 " +
			"--end-time 05:00 --time-zone Europe/Berlin",
	} {
		want := ""
		if flags != "" {
			want = w.run(0, strings.Fields("rollout init "+flags)...).stdout.String()
		}
		got := w.helm("template", chart, "--set", values)
		if !reflect.DeepEqual(w.rolloutObjects(got), w.rolloutObjects(want)) {
			t.Errorf("with %s, the chart has\n%s\nand rollout init\n%s", values, got, want)
		}
	}
	// None of these may end up as a restart with no limit, or as no restart.
	for value, key := range map[string]string{"rollout.maxNodes=0": "maxNodes", "rollout.maxnodes=2": "maxnodes", "restart.stale=yes": "stale"} {
		if out, err := w.tryHelm("template", chart, "--set", "restart.stale=true", "--set", value); err == nil || !strings.Contains(out, key) {
			t.Errorf("%s was not refused by name: %v\n%s", value, err, out)
		}
	}
}

func TestAutomationChartInstallsAndUpgrades(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoControllers: true, APIServerFlags: []string{"--allow-privileged=false"}}), "chart")
	release := []string{"--namespace", w.name, "--install", "hook-sync", chart}
	upgrade := func(values string) corev1.PodSpec {
		w.helm(slices.Concat([]string{"upgrade", "--set", values}, release)...)
		var set appsv1.DaemonSet
		w.do(http.MethodGet, "/apis/apps/v1/namespaces/chart/daemonsets/hook-sync", nil, &set)
		return set.Spec.Template.Spec
	}
	restarts := func(pod corev1.PodSpec) bool {
		return slices.Contains(pod.Containers[0].Env, corev1.EnvVar{Name: "HOOK_SYNC_RESTART_STALE", Value: "true"})
	}

	pod := upgrade("image.repository=example.com/mine,image.tag=7,priorityClassName=high,nodeSelector.pool=a,tolerations[0].key=gpu," +
		"tolerations[0].operator=Exists,resources.limits.memory=64Mi")
	c := pod.Containers[0]
	if restarts(pod) || c.Image != "example.com/mine:7" || pod.PriorityClassName != "high" || pod.NodeSelector["pool"] != "a" ||
		pod.Tolerations[0].Key != "gpu" || c.Resources.Limits.Memory().String() != "64Mi" {
		t.Errorf("the values did not reach the pod: %+v", pod)
	}
	for _, mount := range c.VolumeMounts {
		if !mount.ReadOnly && mount.MountPath != "/host"+daemonSetState {
			t.Errorf("the pod may write to %s", mount.MountPath)
		}
	}

	if !restarts(upgrade("restart.stale=true")) {
		t.Error("restart.stale did not reach the pod")
	}
	admin := func(command string) *command {
		return w.run(0, "rollout", command, "--kubeconfig", w.lab.AdminKubeconfig, "-o", "json")
	}
	admin("pause")
	w.do(http.MethodPatch, "/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout-slots", `{"data": {"node-b": "held"}}`, nil)
	kept := []string{`"maxNodes": 2`, `"paused": true`, `"node": "node-b"`}
	upgrade("restart.stale=true,rollout.maxNodes=2")
	admin("status").wantSaid(kept...)
	// The old pods run for some seconds after each of these.
	upgrade("restart.stale=false")
	admin("status").wantSaid(kept...)
	upgrade("restart.stale=true,rollout.maxNodes=2")
	w.helm("uninstall", "--namespace", w.name, "hook-sync")
	admin("status").wantSaid(kept...)
}
