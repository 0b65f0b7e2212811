package status

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/serving"
)

// The conditions that we own, besides MountsFresh. We write no other.
const (
	HooksInSync             corev1.NodeConditionType = "HooksInSync"
	ServingCertificateValid corev1.NodeConditionType = "ServingCertificateValid"
)

// condition is a Node's condition without its times.
type condition struct {
	Type    corev1.NodeConditionType `json:"type"`
	Status  corev1.ConditionStatus   `json:"status"`
	Reason  string                   `json:"reason"`
	Message string                   `json:"message"`
}

func newCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason, message string) condition {
	// kubectl prints a message as it is.
	return condition{kind, status, reason, report.Clip(report.Safe(message), maxMessage)}
}

// condition returns the HooksInSync condition of one package. names is how many of
// the hooks in conflict its message may list.
func (s Summary) condition(names int) condition {
	status, reason, message := corev1.ConditionFalse, "", ""
	switch {
	case s.Error != "":
		status, reason, message = corev1.ConditionUnknown, "Error", s.Error
	case s.ConflictCount > 0:
		reason, message = "Conflict", report.Count(s.ConflictCount, "conflict")
		if len(s.Conflicts) > 0 {
			message += ": " + report.Some(s.Conflicts, names, s.ConflictCount)
		}
	case s.Overwritten > 0:
		reason, message = "EditOverwritten", "another program overwrote "+report.Count(s.Overwritten, "edit")
	case s.Changes > 0:
		reason, message = "NotSynced", report.Count(s.Changes, "hook")+" still to sync"
	default:
		status, reason, message = corev1.ConditionTrue, "InSync", "no conflict, and nothing to sync"
	}
	return newCondition(HooksInSync, status, reason, message)
}

// hooksCondition is True only if it is for every package. Otherwise it names each one
// for which it is not.
func hooksCondition(reports []PackageReport) condition {
	worst := reports[0].condition(3)
	var messages []string
	for _, r := range reports {
		c := r.condition(3)
		if r.unreadable != nil {
			c = newCondition(HooksInSync, corev1.ConditionUnknown, "Error", r.Problems[0])
		}
		if c.Status == corev1.ConditionTrue {
			continue
		}
		messages = append(messages, r.Name+": "+c.Message)
		if worst.Status != corev1.ConditionFalse {
			worst = c
		}
	}
	if len(reports) == 1 || messages == nil {
		return worst
	}
	return newCondition(HooksInSync, worst.Status, worst.Reason, strings.Join(messages, "; "))
}

func certificateCondition(v serving.Result) condition {
	status := map[report.Status]corev1.ConditionStatus{
		report.OK: corev1.ConditionTrue, report.Warn: corev1.ConditionTrue,
		report.Fail: corev1.ConditionFalse, report.Skip: corev1.ConditionUnknown,
	}[v.Status]
	return newCondition(ServingCertificateValid, status, string(v.Reason), v.String())
}

// conditionOf returns the zero value if the Node has no such condition.
func conditionOf(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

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
		message += "; no longer restarted, because their mounts went " + pods.StaleTooOften + ": " + strings.Join(stopped, ", ")
	}
	return newCondition(MountsFresh, corev1.ConditionFalse, reason, message)
}
