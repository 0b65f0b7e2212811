package cli

import (
	"strings"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

// podsReport is the report of every pod and node command.
type podsReport struct {
	*pods.Result

	app *app
	// verb is empty for a command that removes no pod.
	verb   string
	failed bool
	// inHook is set when the text goes to a runner's log, every few seconds.
	inHook bool
	// callerReports is set in a hook of a refresh, whose own report lists the pods.
	callerReports bool
}

func (r podsReport) Text(page *report.Page) {
	if r.inHook && r.Marker != "" && !r.DryRun {
		for _, o := range r.Pods {
			if o.State == pods.Done && !r.callerReports {
				page.Line("Restarted %s/%s.", o.Namespace, o.Name)
			}
		}
		return
	}
	pods.Table(page, r.Pods)
	page.Gap()
	where := "all nodes"
	if r.Node != "" {
		where = "node " + r.Node
	}
	switch {
	case len(r.Pods) > 0:
		page.Line("On %s: %s.", where, r.tally())
	case r.failed, r.Slot != "":
	case r.Note != "":
		page.Line("Nothing to do: %s.", r.Note)
		return
	case r.verb != "":
		page.Line("No pod to %s on %s.", r.verb, where)
	}
	if r.DryRun && r.Slot == pods.SlotWaiting && r.Note != "" {
		page.Line("No pod would be restarted yet: %s.", r.Note)
	}
	replacementLines(page, r.Replacements)
	if line := r.cordonLine(); line != "" {
		page.Line(line, r.Node)
	}
	switch {
	case r.DryRun:
		page.Line("Dry run: nothing was changed.")
	case r.Cordon == pods.CordonSet:
		page.Line("Uncordon it with: %s", r.app.command("node", "uncordon"))
	case r.Marker == pods.MarkerRemoved:
		page.Line("The restart is complete.")
	case r.Marker == pods.MarkerKept && r.failed:
		page.Line("The restart is still pending.")
	}
}

func replacementLines(page *report.Page, replacements []pods.Replacement) {
	for _, replacement := range replacements {
		page.Line("After a restart, %s.", replacement.Reason)
	}
}

func (r podsReport) tally() string {
	counts := map[string]int{}
	for _, o := range r.Pods {
		switch {
		case o.Action == pods.Skip:
			counts["skipped"]++
		case o.Remains():
			counts["left"]++
		case o.State == pods.Planned:
			counts["to "+string(o.Action)]++
		case o.Action == pods.Evict:
			counts["evicted"]++
		default:
			counts["deleted"]++
		}
	}
	var parts []string
	for _, kind := range []string{"to evict", "to delete", "evicted", "deleted", "left", "skipped"} {
		if counts[kind] > 0 {
			parts = append(parts, report.Count(counts[kind], "pod")+" "+kind)
		}
	}
	return strings.Join(parts, ", ")
}

// cordonLine gives a format that takes the node's name.
func (r podsReport) cordonLine() string {
	switch {
	case r.Cordon == pods.CordonSet && r.DryRun:
		return "Node %s would be cordoned."
	case r.Cordon == pods.CordonSet:
		return "Node %s is cordoned."
	case r.WouldCordon:
		return "Node %s would be cordoned meanwhile."
	case r.Cordon == pods.CordonLifted && r.DryRun:
		return "Node %s would be uncordoned."
	case r.Cordon == pods.CordonLifted:
		return "Node %s is uncordoned."
	case r.Cordon == pods.CordonKept:
		return "Node %s stays cordoned."
	case r.Cordon == pods.CordonAbsent:
		return "Node %s is not cordoned."
	}
	return ""
}
