package doctor

import (
	"cmp"
	"context"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

// mounts inspects the containers itself, so that it needs no daemon's record.
func (d *doctor) mounts(ctx context.Context) []report.Finding {
	found, err := pods.InspectMounts(ctx, pods.Node{Cluster: d.Node.Cluster}, pods.Options{Concurrency: 1, Timeout: requestTimeout})
	if err != nil {
		return []report.Finding{report.Skip.Because("the node's pods cannot be listed")}
	}
	stale, unknown := mounts.With(mounts.Stale, found.Mounts), mounts.With(mounts.Unknown, found.Mounts)
	switch {
	case len(stale) > 0:
		return append(firstFew(d.staleMounts(stale, found.Manual), "mount"), d.stoppedRestarts()...)
	case found.Blind != "":
		return []report.Finding{report.Skip.Because("no mount can be checked, because %s", found.Blind)}
	case len(unknown) > 0 && len(unknown) == len(found.Mounts):
		return []report.Finding{report.Skip.Because("no mount can be checked; for pod %s, %s", unknown[0].Pod(), unknown[0].Reason)}
	}
	return []report.Finding{report.OK.Because("no mount is stale: %d fresh, %d unknown", len(found.Mounts)-len(unknown), len(unknown))}
}

func (d *doctor) staleMounts(stale []mounts.Finding, manual []pods.Outcome) (findings []report.Finding) {
	for _, f := range stale {
		finding := report.Warn.Because("pod %s holds a stale mount of %s: %s", f.Pod(), f.HostPath, f.Reason).
			Then("restart it").Run(d.Command("pods", "restart", "--stale"))
		if d.RestartElsewhere != nil {
			finding = finding.Then("wait: %v", d.RestartElsewhere).Run("")
		}
		for _, o := range manual {
			if o.UID == f.UID {
				finding = finding.Then("hook-sync does not restart it: %s", o.Reason).Run("")
			}
		}
		findings = append(findings, finding)
	}
	return findings
}

func (d *doctor) stoppedRestarts() (findings []report.Finding) {
	for _, controller := range cmp.Or(d.snapshot().Mounts, &pods.MountStatus{}).Stopped {
		findings = append(findings, report.Warn.Because("the daemon has stopped restarting the pods of %s, which went %s", controller, pods.StaleTooOften).
			Then("find what keeps replacing the path, which may be those pods, or mount the folder above it"))
	}
	return findings
}
