package cli

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/status"
)

// objectList is Kubernetes objects, as YAML documents.
type objectList string

func (l objectList) Text(page *report.Page) {
	for line := range strings.Lines(string(l)) {
		page.Line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// MarshalJSON gives one List, which kubectl applies as it does the documents.
func (l objectList) MarshalJSON() ([]byte, error) {
	list := struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []map[string]any `json:"items"`
	}{APIVersion: "v1", Kind: "List"}
	for document := range strings.SplitSeq(string(l), "---\n") {
		var item map[string]any
		if err := yaml.Unmarshal([]byte(document), &item); err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	return json.Marshal(list)
}

type rolloutReport struct {
	report.Header
	rollout.Status
	Stopped []stoppedNode `json:"stopped,omitempty"`
	app     *app
}

// stoppedNode is a node that shows signs of a bad release.
type stoppedNode struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
	rollout.Revisions
	// byHook tells a node with a failed hook from one that holds a slot.
	byHook bool
}

func stoppedNodes(nodes []status.Row) (stopped []stoppedNode) {
	for _, node := range nodes {
		for _, p := range node.Packages {
			if p.StopsRollout {
				stopped = append(stopped, stoppedNode{
					node.Name, strings.Join(p.Problems, "; "), rollout.Revisions{Revision: p.Revision, Previous: p.PreviousRevision}, p.FailedHookCount > 0,
				})
			}
		}
	}
	return stopped
}

// adviseOnStop says what to do about the nodes at which a rollout has stopped.
func (a *app) adviseOnStop(page *report.Page, stopped []stoppedNode) {
	if len(stopped) == 0 {
		return
	}
	page.Line("If the release is at fault, keep it from further nodes: %s", a.adminCommand("rollout pause"))
	nodes := map[rollout.Revisions][]string{}
	var order []rollout.Revisions
	for _, s := range stopped {
		if nodes[s.Revisions] == nil {
			order = append(order, s.Revisions)
		}
		if !slices.Contains(nodes[s.Revisions], s.Node) {
			nodes[s.Revisions] = append(nodes[s.Revisions], s.Node)
		}
	}
	for _, revisions := range order[:min(len(order), 3)] {
		back := "the release that was there before"
		if revisions.Previous != "" {
			back = "revision " + revisions.Previous
		}
		page.Line(`Then revert %s to %s, with "snap revert" or the package manager, and resume.`, report.Some(nodes[revisions], 3, len(nodes[revisions])), back)
	}
}

func (r rolloutReport) Text(page *report.Page) {
	if !r.Limited {
		page.Line("This cluster has no limit, so all its nodes may restart pods at once.")
		page.Line("Set one with: %s", r.app.adminCommand("rollout init --max-nodes 1 | kubectl apply -f -"))
		return
	}
	rows := make([][]string, len(r.Slots))
	for i, slot := range r.Slots {
		since, waitingFor := "-", cmp.Or(slot.WaitingFor, "its pods are being evicted")
		if !slot.Since.IsZero() {
			since = report.Date(slot.Since)
		}
		if slot.Deleted {
			waitingFor = "the Node has been deleted, so the slot is free"
		}
		rows[i] = []string{slot.Node, since, waitingFor}
	}
	// A holder that is cut off reports nothing, so any holder may be where the rollout has stopped.
	var stopped []stoppedNode
	for _, slot := range r.Held() {
		stopped = append(stopped, stoppedNode{Node: slot.Node, Revisions: slot.Revisions})
	}
	holders := len(stopped)
	for _, s := range r.Stopped {
		if !slices.ContainsFunc(stopped[:holders], func(holder stoppedNode) bool { return holder.Node == s.Node }) {
			rows, stopped = append(rows, []string{s.Node, "-", "stopped: " + s.Reason}), append(stopped, s)
		}
	}
	page.Table([]string{"NODE", "SINCE", "STATUS"}, rows)
	page.Gap()
	page.Line("%d of %s in use. A node keeps its slot until its pods have stayed up for %s.", holders, report.Count(r.MaxNodes, "slot"), r.MinReady)
	if r.Window != (rollout.Window{}) && r.Opens.IsZero() {
		page.Line("The maintenance window is open: %s.", r.Window)
	} else if r.Window != (rollout.Window{}) {
		page.Line("The maintenance window opens at %s: %s.", report.Date(r.Opens), r.Window)
	}
	if holders > 0 {
		page.Line("If a node is stuck for a cause of its own, go on without it: %s", r.app.adminCommand("rollout release "+report.ShellWord(stopped[0].Node)))
	}
	r.app.adviseOnStop(page, stopped)
	if r.Paused {
		page.Line("The rollout is paused. Resume it with: %s", r.app.adminCommand("rollout resume"))
	}
}

// rolloutChange is the report of pause, resume and release.
type rolloutChange struct {
	report.Header
	Changed bool `json:"changed"`
	// done completes "hook-sync has …", and needless says why there was nothing to do.
	done, needless string
}

func (r rolloutChange) Text(page *report.Page) {
	switch {
	case !r.Changed:
		page.Line("%s", r.needless)
	case r.DryRun:
		page.Line("Dry run: this would have %s.", r.done)
	default:
		page.Line("%s.", strings.ToUpper(r.done[:1])+r.done[1:])
	}
}
