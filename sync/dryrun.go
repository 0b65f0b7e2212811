package sync

import (
	"context"
	"io"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// dryRun is the applier that writes nothing. It remembers what the writer would
// have stored, so that the next plan starts from the same state and history.
type dryRun struct {
	tree      *hooks.Tree
	installed *transaction.Dir
	store     *store
	history   *history
	notes     *notes
}

func (d *dryRun) recover() error {
	j := &journal{installed: d.installed, store: d.store, notes: d.notes, save: func(next state) error {
		d.store.state = next
		return nil
	}}
	note, archived, err := transaction.Transaction{Hooks: d.installed, State: d.store.fs}.Preview(j)
	if note != "" {
		d.notes.add("%s", note)
	}
	if archived {
		d.history.unarchived[j.change.ID] = &j.change
	}
	return err
}

func (d *dryRun) apply(_ context.Context, p *Plan) error {
	next, changed := d.store.after(p)
	if !changed {
		return nil
	}
	if warning := d.forecast(p, next); warning != "" {
		d.notes.add("%s", warning)
	}
	d.store.state = next
	if !p.onlyRemembers() || len(p.steps) == 0 {
		return nil
	}
	c, err := d.history.newChange(p)
	d.history.unarchived[c.ID] = c
	return err
}

// forecast warns if the disks would not take what the writer writes for a plan.
func (d *dryRun) forecast(p *Plan, next state) string {
	stateData, _ := next.encode()
	inState := files.Writes{Dir: d.store.path, Sizes: []int64{int64(len(stateData))}}
	inHooks := files.Writes{Dir: d.installed.Path}
	for name, r := range p.records {
		if r.exists() && r.Sum != d.store.state.records[name].Sum {
			inState.Sizes = append(inState.Sizes, d.shippedSize(name))
		}
	}
	if len(p.steps) > 0 {
		journalData, _ := stored.Encode(&change{Steps: p.steps})
		inState.Sizes = append(inState.Sizes, int64(len(journalData)))
	}
	for _, st := range p.steps {
		switch {
		case p.onlyRemembers() || !st.replaces() && !st.moves():
		case st.replaces() && st.After.Kind == File:
			// An edit that is merged or put back is about as large as the shipped copy.
			inHooks.Sizes = append(inHooks.Sizes, d.shippedSize(string(st.Path)))
		default:
			inHooks.Sizes = append(inHooks.Sizes, 0)
		}
	}
	return files.Forecast(inState, inHooks)
}

func (d *dryRun) shippedSize(name string) int64 {
	content, err := d.tree.Content(name)
	if err != nil {
		return 0
	}
	defer content.Close()
	size, _ := io.Copy(io.Discard, content)
	return size
}
