package doctor

import (
	"github.com/hook-sync/hook-sync/internal/report"
)

func (d *doctor) hookRuns() []report.Finding {
	failures, err := d.Node.FailedHooks()
	var findings []report.Finding
	for _, f := range failures {
		findings = append(findings, report.Fail.Because("%s has been failing since %s: %s", f.Path, report.Date(f.Since), f.Reason).
			Then("fix the cause; this runs the hooks of its event again, and shows their output").Run(d.Command("run", f.Event())))
	}
	if err != nil {
		findings = append(findings, report.Skip.Because("cannot tell which hooks have failed: %v", err))
	}
	if len(findings) == 0 && d.Node.Cluster.Machine.RunsOwnHooks() {
		return []report.Finding{report.Skip.Because("the snap runs its hooks itself, so only its log shows their results")}
	}
	return append(firstFew(findings, "hook"), report.OK.Because("no hook failed at its last run"))
}
