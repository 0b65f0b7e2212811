package cli

import (
	"cmp"
	"encoding/json"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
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
	// program and adminFlags go before and after a suggested command.
	program, adminFlags string
}

func (r rolloutReport) Text(page *report.Page) {
	if !r.Limited {
		page.Line("This cluster has no limit, so all its nodes may restart pods at once.")
		page.Line("Set one with: %s rollout init --max-nodes 1 | kubectl apply -f -%s", r.program, r.adminFlags)
		return
	}
	rows := make([][]string, len(r.Slots))
	for i, slot := range r.Slots {
		since, waitingFor := "-", cmp.Or(slot.WaitingFor, "its pods are being evicted")
		if !slot.Since.IsZero() {
			since = report.Date(slot.Since)
		}
		if slot.Expired {
			waitingFor = "expired: not renewed since " + report.Date(slot.Renewed)
		}
		rows[i] = []string{slot.Node, since, waitingFor}
	}
	page.Table([]string{"NODE", "SINCE", "STATUS"}, rows)
	page.Gap()
	page.Line("%d of %s in use. A slot that is not renewed expires after %s.", r.Held(), report.Count(r.MaxNodes, "slot"), r.Expire)
	if r.Paused {
		page.Line("The rollout is paused. Resume it with: %s rollout resume%s", r.program, r.adminFlags)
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
