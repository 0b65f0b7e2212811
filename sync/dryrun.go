package sync

import (
	"context"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// dryRun is the applier that writes nothing. It remembers what the writer would
// have stored, so that the next plan starts from the same state and history.
type dryRun struct {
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
	note, committed, err := transaction.Transaction{Hooks: d.installed, State: d.store.fs}.Preview(j)
	if note != "" {
		d.notes.add("%s", note)
	}
	if committed {
		d.history.unarchived = &j.change
	}
	return err
}

func (d *dryRun) apply(_ context.Context, p *Plan) (err error) {
	next, changed := d.store.after(p)
	if !changed {
		return nil
	}
	for _, fsys := range []files.FS{d.store.fs, d.installed.FS} {
		if fsys == nil || p.Changes() == 0 {
			continue
		}
		if err := fsys.CheckRename("."); err != nil {
			d.notes.add("a real run would fail: %s: %v", fsys.Name(), err)
		}
	}
	d.store.state = next
	if p.command == Overwriting && len(p.steps) > 0 {
		d.history.unarchived, err = d.history.newChange(p)
	}
	return err
}
