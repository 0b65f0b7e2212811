package doctor

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/status"
)

// restart takes the error from reading the snapshot, and whether no hook would do the restart.
func (d *doctor) restart(c cluster, s status.Snapshot, err error, noHook bool) (findings []report.Finding) {
	for _, f := range d.Abandoned {
		findings = append(findings, f.Run(d.Command("hand-back")))
	}
	switch r := s.Restart; {
	case r.Pending:
		pending := d.blockers(r, c, noHook)
		age := max(0, d.now.Sub(r.Since)).Truncate(time.Second)
		pending[0].Message = "a restart has been pending for " + age.String() + ": " + pending[0].Message
		findings = append(findings, pending...)
	case c.node != nil && pods.CordonedByRestart(c.node):
		findings = append(findings, report.Warn.Because("a restart has left this node cordoned").
			Then("unless the restart is still running, uncordon the node").Run(d.Command("node", "uncordon")))
	case r.By == status.ByEditedHook || r.By == status.ByOperator:
		findings = append(findings, othersRestart(r))
	default:
		findings = append(findings, report.OK.Because("no restart is pending"))
	}
	if err != nil {
		findings = append(findings, report.Warn.Of(err, "no pod is restarted until it can be read"))
	}
	for _, warning := range s.Warnings {
		findings = append(findings, report.Warn.Because("%s", warning).Then("the next refresh fixes that"))
	}
	var unready []report.Finding
	for _, r := range s.Restart.Replacements(d.now) {
		unready = append(unready, report.Warn.Because("after a restart, %s", r.Reason).
			Then("if that lasts, look at the events").Run("kubectl describe -n "+r.Namespace+" "+describable(r)))
	}
	return append(findings, firstFew(unready, "replacement")...)
}

func othersRestart(r status.Restart) report.Finding {
	how := "to have hook-sync do it, take the shipped copy of that hook"
	if r.By == status.BySnap {
		how = "to have hook-sync do it, let its daemon look after the snap, with restart.enabled on"
	}
	return report.Warn.Because("%s", r.Others()).Then("%s", how)
}

func describable(r pods.Replacement) string {
	if r.Name == "" {
		return report.ShellWord(r.Controller)
	}
	return "pod/" + r.Name
}

// blockers gives at least one finding.
func (d *doctor) blockers(r status.Restart, c cluster, noHook bool) (findings []report.Finding) {
	finish := d.Command("pods", "restart", "--if-pending")
	switch {
	case r.By.IsOther():
		return []report.Finding{othersRestart(r)}
	case d.RestartElsewhere != nil:
		return []report.Finding{report.Warn.Of(d.RestartElsewhere, "")}
	case r.Off != "":
		return []report.Finding{report.Warn.Because("it is switched off, because %s", r.Off).
			Then("switch it on, or restart the pods yourself and remove %s", r.Marker)}
	}
	if c.failed != "" {
		findings = append(findings, report.Warn.Because("it cannot go on while the %s check fails", c.failed).Then("fix that, and the next pass continues"))
	}
	if r.NoSlot() != "" {
		findings = append(findings, report.Warn.Because("it gets no slot: %s", r.NoSlot()).Then("see the rollout and hook-runs checks"))
	}
	var blocked []report.Finding
	remaining := r.Remaining()
	for _, t := range remaining {
		switch pod := t.Namespace + "/" + t.Name; {
		case t.State == pods.Failed:
			blocked = append(blocked, report.Fail.Because("the server refuses to remove pod %s: %s", pod, t.Reason).
				Then("remove the cause of that refusal, or annotate the pod with hook-sync/restart=false"))
		case t.Refused():
			blocked = append(blocked, report.Warn.Because("pod %s is blocked: %s", pod, t.Reason).
				Then("let the disruption budget allow an eviction, or override it").Run(finish+" --disable-eviction"))
		case t.Spared:
			blocked = append(blocked, report.Warn.Because("pod %s waits: %s", pod, t.Reason).
				Then("fix that, or annotate the pod with hook-sync/restart=false"))
		case t.State == pods.Terminating:
			blocked = append(blocked, report.Warn.Because("pod %s is still terminating", pod).
				Then("if that lasts, look at its finalizers and the kubelet's log, or annotate the pod with hook-sync/restart=false"))
		}
	}
	findings = append(findings, firstFew(blocked, "pod")...)
	switch {
	case noHook:
		return append(findings, report.Warn.Because("no enabled hook in reconcile.d does the restart").Then("restore 10-pods-restart, or run").Run(finish))
	case len(findings) > 0:
		return findings
	case r.Waiting(d.now) != "":
		return []report.Finding{report.OK.Because("%s", r.Waiting(d.now))}
	case len(remaining) > 0:
		t := remaining[0]
		return []report.Finding{report.Warn.Because("%s left; %s/%s: %s", report.Count(len(remaining), "pod"), t.Namespace, t.Name, t.Reason).
			Then("wait for the next pass, or run").Run(finish)}
	case r.Begun && r.SlotHeldFor != "":
		return []report.Finding{report.Warn.Because("this node keeps its rollout slot: %s", r.SlotHeldFor).Then(`see "hook-sync rollout status"`)}
	case r.Begun && len(r.Replacements(d.now)) > 0:
		return []report.Finding{report.Warn.Because("its replacements are not all Ready").Then("the restart ends when they are Ready")}
	}
	return []report.Finding{report.Warn.Because("no pass has finished it").Then("check that the daemon is running, or run").Run(finish)}
}

// rolloutCheck says whether a limit is in force for these credentials.
func (d *doctor) rolloutCheck(ctx context.Context, client *kube.Client) report.Finding {
	limit, err := rollout.ReadStatus(ctx, client)
	restart := d.snapshot().Restart
	switch {
	case !limit.Limited && (err == nil || apierrors.IsForbidden(err)):
		return report.Skip.Because(`no limit is in force, so all nodes may restart pods at once; "hook-sync rollout init" sets one`)
	case kube.Temporary(err):
		return report.Warn.Of(err, "no pod is restarted until the API server answers")
	case err != nil:
		return report.Fail.Of(err, "no pod is restarted until it can be read")
	case restart.By.IsOther() && restart.By != status.ByOperator:
		return report.Warn.Because("the cluster has a limit, but on this node %s", restart.Others()).Then("%s", othersRestart(restart).Hint)
	case limit.Paused:
		return report.Warn.Because("the rollout is paused, so no node begins a restart").
			Then("when it may go on, run with an admin's kubeconfig").Run(d.Command("rollout", "resume"))
	}
	window := ""
	if !limit.Opens.IsZero() {
		window = "; the maintenance window opens at " + report.Date(limit.Opens)
	}
	return report.OK.Because("a limit is in force: at most %s may restart pods at once, with %s in use now%s",
		report.Count(limit.MaxNodes, "node"), report.Count(len(limit.Held()), "slot"), window)
}
