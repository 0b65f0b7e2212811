package cli

import (
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/status"
)

// refreshPrinter prints a refresh in the order in which things happen: the sync,
// what the hooks print, the hooks' results, the pods, and what is left to do.
type refreshPrinter struct {
	app    *app
	dryRun bool

	printedSync bool
	// notes and failures count those that have been printed.
	notes, failures int
	// err is the first failure to write to stdout.
	err error
}

// synced prints the first part of the text. JSON and YAML are one document, at the end.
func (p *refreshPrinter) synced(r *agent.Report) {
	if p.app.format != report.Text {
		return
	}
	p.warn(r)
	p.print(section(func(page *report.Page) { planTable(page, &r.Plan, false) }))
	p.printedSync = true
}

// finished prints the rest, and makes the printer ready for another refresh.
func (p *refreshPrinter) finished(r *agent.Report) {
	if p.app.format == report.Text {
		if !p.printedSync {
			p.synced(r)
		}
		p.printAfterGap(func(page *report.Page) { whatRan(page, r) })
		p.warn(r)
		p.printAfterGap(func(page *report.Page) { p.whatIsLeft(page, r) })
	} else {
		p.app.allWithFlags(r.Notes)
		p.app.allWithFlags(r.Failures)
		p.warn(r)
		p.print(refreshDocument{report.NewHeader(p.dryRun), r})
	}
	// The files are synced: a closed or full stdout must not roll a snap back.
	if p.err != nil {
		p.app.printError("warning", p.err)
	}
	*p = refreshPrinter{app: p.app, dryRun: p.dryRun}
}

// warn prints the warnings that are new.
func (p *refreshPrinter) warn(r *agent.Report) {
	warnings := slices.Concat(r.Notes[p.notes:], r.Failures[p.failures:])
	if p.app.format == report.Text {
		// It is normal to switch the restart off, and the text ends by saying so.
		warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == agent.RestartOffNote(r.Restart.Off) })
	}
	p.app.warn(warnings)
	p.notes, p.failures = len(r.Notes), len(r.Failures)
}

func (p *refreshPrinter) print(r report.Report) {
	if p.err == nil {
		p.err = p.app.print(r)
	}
}

// printAfterGap prints an empty line and then the section, unless that is empty.
func (p *refreshPrinter) printAfterGap(write section) {
	p.print(section(func(page *report.Page) {
		page.Continue()
		write(page)
	}))
}

func whatRan(page *report.Page, r *agent.Report) {
	runs := slices.Clone(r.Runs)
	for i, run := range runs {
		if run.WaitsForRestart && r.RestartWaiting != "" {
			runs[i] = events.Run{Path: run.Path, Outcome: "waiting", Reason: "the restart is not finished yet"}
		}
	}
	runTable(page, runs, false)
	pods.Table(page, r.Pods)
}

// whatIsLeft says how things stand, and ends with the commands for the operator to run.
func (p *refreshPrinter) whatIsLeft(page *report.Page, r *agent.Report) {
	if r.SnapRunsHooks {
		page.Line("The snap runs its hooks itself, so this refresh runs none.")
	}
	if r.FirstInstall && len(r.HostPaths) > 0 && len(r.Pods) == 0 {
		page.Line("This is a first install, so no pod is restarted.")
		page.Line("An upgrade restarts the pods that mount %s.", strings.Join(r.HostPaths, " or "))
	}
	if r.Uncordoned && p.dryRun {
		page.Line("An earlier restart left the node cordoned. It would be uncordoned.")
	} else if r.Uncordoned {
		page.Line("An earlier restart had left the node cordoned. It is uncordoned now.")
	}
	replacementLines(page, r.Replacements)
	p.pendingRestart(page, r)
	p.app.failedHooksText(page, r.FailedHooks)
	p.app.nextSteps(page, &r.Plan)
}

func (p *refreshPrinter) pendingRestart(page *report.Page, r *agent.Report) {
	switch {
	case p.dryRun:
		if r.RestartWaiting != "" {
			page.Line("No pod would be restarted yet: %s.", r.RestartWaiting)
		}
		page.Line("Dry run: nothing was changed.")
	case !r.RestartPending:
	case r.Restart.Off != "":
		page.Line("A restart is still pending, but it is switched off: %s.", r.Restart.Off)
	case r.RestartWaiting != "":
		page.Line("A restart is still pending: %s.", r.RestartWaiting)
		page.Line("That is normal during a rollout. Each reconcile pass carries it on.")
	case r.Restart.By == status.BySnap:
		page.Line("A restart is still pending. The snap's own hook does it.")
	case r.Restart.By.IsOther():
		page.Line("A restart is still pending, and is left to you.")
	default:
		page.Line("A restart is still pending. Each reconcile pass tries it again.")
		page.Line("If it stays pending, find out why: %s", p.app.command("doctor"))
	}
}

// section is a part of a text report.
type section func(*report.Page)

func (s section) Text(page *report.Page) { s(page) }

// refreshDocument is the report as JSON or YAML.
type refreshDocument struct {
	report.Header
	*agent.Report
}

// Text has nothing to write: refreshPrinter prints the text in sections.
func (refreshDocument) Text(*report.Page) {}
