package status

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

// MountsFresh is False while a container on the node holds a stale mount. Only a
// node with a daemon has it, because nothing else would keep it true.
const MountsFresh corev1.NodeConditionType = "MountsFresh"

func mountsCondition(record *pods.MountStatus) condition {
	if len(record.Pods) == 0 && record.Error != "" {
		return newCondition(MountsFresh, corev1.ConditionUnknown, "NotChecked", record.Error)
	}
	if len(record.Pods) == 0 {
		return newCondition(MountsFresh, corev1.ConditionTrue, "Fresh", "no container is known to hold a stale mount")
	}
	reason := "StaleMount"
	message := report.Count(len(record.Pods), "pod") + " with a stale mount: " + report.Some(record.Pods, 3, len(record.Pods))
	if stopped := record.Stopped; len(stopped) > 0 {
		reason = "RestartsStopped"
		message += "; no longer restarted after going " + pods.StaleTooOften + ": " + strings.Join(stopped, ", ")
	}
	return newCondition(MountsFresh, corev1.ConditionFalse, reason, message)
}

// mountsProblem is what fleet says about a node's mounts, or "".
func mountsProblem(node *corev1.Node, s Summary) string {
	c := conditionOf(node, MountsFresh)
	if c.Status != corev1.ConditionFalse && s.StaleMounts <= 0 {
		return ""
	}
	if s.StaleMounts <= 0 {
		return cmp.Or(c.Message, "stale mounts")
	}
	problem := report.Count(s.StaleMounts, "stale mount") + " in " + report.Count(s.StalePods, "pod")
	if c.Reason == "RestartsStopped" {
		problem += ", restarts stopped"
	}
	return problem
}
