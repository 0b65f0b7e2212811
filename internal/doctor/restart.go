package doctor

import (
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
)

func (d *doctor) restart(c cluster) []report.Finding {
	if !c.asked {
		c.unready = pods.LastReplacements(d.Node.Tracker.State, d.now)
	}
	var unready []report.Finding
	for _, r := range c.unready {
		unready = append(unready, report.Warn.Because("after a restart, %s", r.Reason).
			Then("if that lasts, look at the events").Run("kubectl describe -n "+r.Namespace+" "+describable(r)))
	}
	return append(d.pendingRestart(c), firstFew(unready, "replacement")...)
}

func describable(r pods.Replacement) string {
	if r.Name == "" {
		return report.ShellWord(r.Controller)
	}
	return "pod/" + r.Name
}

func (d *doctor) pendingRestart(c cluster) []report.Finding {
	round, err := pods.ReadRound(d.Node.Tracker.State)
	r := status.ReadRestart(d.Node, round)
	if !r.Pending {
		if c.node != nil && pods.CordonedByRestart(c.node) {
			return []report.Finding{report.Warn.Because("a restart has left this node cordoned").
				Then("unless the restart is still running, uncordon the node").Run(d.Command("node", "uncordon"))}
		}
		return []report.Finding{report.OK.Because("no restart is pending")}
	}
	findings := d.blockers(r, c)
	if err != nil {
		findings = append(findings, report.Warn.Of(err, "the next pass sets a damaged round aside"))
	}
	age := max(0, d.now.Sub(r.Since)).Truncate(time.Second)
	findings[0].Message = "a restart has been pending for " + age.String() + ": " + findings[0].Message
	return findings
}

// blockers gives at least one finding.
func (d *doctor) blockers(r status.Restart, c cluster) (findings []report.Finding) {
	finish := d.Command("pods", "restart", "--if-pending")
	if r.Off != "" {
		return []report.Finding{report.Warn.Because("it is switched off, because %s", r.Off).
			Then("switch it on, or restart the pods yourself and remove %s", d.Node.Tracker.Marker)}
	}
	if c.failed != "" {
		findings = append(findings, report.Warn.Because("it cannot go on while the %s check fails", c.failed).Then("fix that, and the next pass continues"))
	}
	if r.NoSlot != "" {
		findings = append(findings, report.Warn.Because("it gets no slot: %s", r.NoSlot).Then("see the rollout check"))
	}
	var blocked []report.Finding
	for _, t := range r.Remaining {
		switch pod := t.Namespace + "/" + t.Name; {
		case t.State == pods.Failed:
			blocked = append(blocked, report.Fail.Because("the server refuses to remove pod %s: %s", pod, t.Reason).
				Then("remove the cause of that refusal, or annotate the pod with hook-sync/restart=false"))
		case t.Refused():
			blocked = append(blocked, report.Warn.Because("pod %s is blocked: %s", pod, t.Reason).
				Then("let the disruption budget allow an eviction, or override it").Run(finish+" --disable-eviction"))
		case t.State == pods.Terminating:
			blocked = append(blocked, report.Warn.Because("pod %s is still terminating", pod).
				Then("if that lasts, look at its finalizers and the kubelet's log, or annotate the pod with hook-sync/restart=false"))
		}
	}
	findings = append(findings, firstFew(blocked, "pod")...)
	switch {
	case !d.Node.Cluster.Machine.RunsOwnHooks() && !d.RestartsWithoutHook && !d.hookRestarts():
		return append(findings, report.Warn.Because(`no enabled hook in reconcile.d calls "pods restart"`).Then("restore that hook, or run").Run(finish))
	case len(findings) > 0:
		return findings
	case r.Waiting != "":
		return []report.Finding{report.OK.Because("it is %s", r.Waiting)}
	case len(r.Remaining) == 0 && len(c.unready) > 0:
		return []report.Finding{report.Warn.Because("its replacements are not all Ready").Then("the restart ends when they are Ready")}
	case len(r.Remaining) > 0:
		t := r.Remaining[0]
		return []report.Finding{report.Warn.Because("%s left; %s/%s: %s", report.Count(len(r.Remaining), "pod"), t.Namespace, t.Name, t.Reason).
			Then("wait for the next pass, or run").Run(finish)}
	}
	return []report.Finding{report.Warn.Because("no pass has finished it").Then("check that the daemon is running, or run").Run(finish)}
}

func (d *doctor) hookRestarts() bool {
	entries, _ := hooks.List(d.Node.Hooks.Installed, events.Reconcile) // The hooks check reports a folder that cannot be listed.
	return slices.ContainsFunc(entries, func(entry hooks.Entry) bool {
		return entry.Skip == "" && events.AsksForRestart(d.read(entry))
	})
}
