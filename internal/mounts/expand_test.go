package mounts_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/test/container"
)

func fromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

func TestSubPathExprIsExpandedAsByTheKubelet(t *testing.T) {
	env := []corev1.EnvVar{
		{Name: "PLAIN", Value: "first"}, {Name: "PLAIN", Value: "plain"},
		fromField("POD", "metadata.name"), fromField("SPACE", "metadata.namespace"), fromField("UID", "metadata.uid"),
		fromField("NODE", "spec.nodeName"), fromField("NOTE", "metadata.annotations['a.b/c']"),
		{Name: "BOTH", Value: "$(SPACE)_$(POD)"}, {Name: "EARLY", Value: "$(LATE)"}, {Name: "LATE", Value: "late"},
		{Name: "SECRET", Value: "overridden"},
		{Name: "SECRET", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Key: "key"}}},
		{Name: "INDIRECT", Value: "x$(SECRET)"}, fromField("ABSENT", "metadata.labels['absent']"),
	}
	for expression, want := range map[string]string{
		"$(PLAIN)/$(POD)": "plain/agent", "$(BOTH)": "tools_agent", "$(UID)-$(NODE)": "1234-worker", "$(NOTE)": "note",
		"$$(POD)": "$(POD)", "$$$(POD)": "$agent", "$POD": "$POD", "$(POD": "$(POD",
		"$(SECRET)": "", "$(INDIRECT)": "", "$(EARLY)": "", "$(FROM_ENV_FROM)": "", "a/$(ABSENT)": "",
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "tools", Name: "agent", UID: "1234", Annotations: map[string]string{"a.b/c": "note"}},
			Spec:       corev1.PodSpec{NodeName: "worker", Containers: []corev1.Container{{Name: "main", Env: env}}},
		}
		container.AddHostPath(pod, "/var/log", corev1.VolumeMount{MountPath: "/log", SubPathExpr: expression})
		if want == "" { // What cannot be expanded stays as it is.
			want = expression
		}
		if got := strings.TrimPrefix(mounts.ContainersOf(pod)[0].Mounts[0].Path(), "/var/log/"); got != want {
			t.Errorf("%s gives %q, want %q", expression, got, want)
		}
	}
}
