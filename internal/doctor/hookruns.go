package doctor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/report"
)

func (d *doctor) hookRuns() []report.Finding {
	failures, err := d.Node.FailedHooks()
	err = errors.Join(err, events.AddOutput(d.Node.State, failures))
	var findings []report.Finding
	for _, f := range failures {
		reason := f.Reason
		if lines := f.LastLines(3); len(lines) > 0 {
			reason += fmt.Sprintf(", after it printed %q", strings.Join(lines, " | "))
		}
		findings = append(findings, report.Fail.Because("%s has been failing since %s: %s", f.Path, report.Date(f.Since), reason).
			Then("fix the cause, and run it again").Run(d.Command("run", string(f.Path))))
	}
	if err != nil {
		findings = append(findings, report.Skip.Because("cannot tell which hooks have failed: %v", err))
	}
	if len(findings) == 0 && d.Node.Cluster.Machine.RunsOwnHooks() {
		return []report.Finding{report.Skip.Because("the snap runs its hooks itself, so only its log shows their results")}
	}
	return append(firstFew(findings, "hook"), report.OK.Because("no hook failed at its last run"))
}
