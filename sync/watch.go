package sync

import (
	"context"
	"errors"
	"io/fs"
	"slices"
)

// Restore records the edits that it sees, as every call does with
// Options.RecordEdits. With Options.RestoreEdits it also reverses an overwrite, even
// while Options.OtherWriter is still running, and once that has ended does what Run
// does. With no overwrite it changes no hook, and with no news it writes nothing.
func Restore(ctx context.Context, o Options) (*Plan, error) {
	o.RecordEdits, o.putsBack = true, o.RestoreEdits && !o.DryRun
	return o.change(ctx, (*planner).planRestore)
}

// Watch is Restore for a daemon. It never waits for Options.OtherWriter, and sets
// Plan.Retry instead. The plan also lists each edit that this call found overwritten.
func Watch(ctx context.Context, o Options) (*Plan, error) {
	o.RecordEdits, o.putsBack, o.neverWait = true, o.RestoreEdits && !o.DryRun, true
	var found findings
	p, err := o.change(ctx, func(pl *planner) (*Plan, error) {
		found = pl.found
		return pl.planRestore()
	})
	if errors.Is(err, errOtherWriter) {
		return &Plan{Items: slices.Concat([]Item{}, found.items), Retry: true}, nil
	}
	return p, err
}

// findings are what one call has found out while it recorded edits.
type findings struct {
	// items are the edits that were put back, and the overwritten ones that will not be.
	items []Item
	// syncDue is set if a sync has to follow an overwrite.
	syncDue bool
	// retry is set if the other writer is still running.
	retry bool
}

func (pl *planner) planRestore() (p *Plan, err error) {
	p = pl.newPlan(Syncing)
	canRestore := func(c *copies) bool { return pl.reverseOverwrite(c) }
	if pl.restoresEdits && (pl.found.syncDue && !pl.found.retry || slices.ContainsFunc(pl.readCopies(), canRestore)) {
		p, err = pl.planSync()
		p.Items = slices.DeleteFunc(p.Items, func(item Item) bool { return !item.Action.Changes() && !item.Restored })
	}
	p.Items, p.Retry = slices.Concat([]Item{}, pl.found.items, p.Items), pl.found.retry
	return p, err
}

// recordEdits brings the records up to date with the installed files, and saves
// the edits that were replaced. It comes before every plan, and the plan sees
// the same files. Otherwise a sync could accept an overwrite that came in
// between, and forget the edit.
func (w *workspace) recordEdits(ctx context.Context, o Options) error {
	pl := w.planner
	for pl.recordsEdits {
		if err := w.finishPutBack(ctx, o.DryRun); err != nil {
			return err
		}
		sc := pl.scanHooks(o.neverWait)
		if sc.writer == running && o.waits() && !o.putsBack {
			// Nothing is recorded, so that a daemon can still put the edits back at once.
			return otherWriterError(sc.process)
		}
		var putBack []Item
		if o.putsBack {
			putBack = w.putBack(sc)
		}
		if o.OtherWriter != nil {
			w.keepDisabled(sc, o.DryRun)
		}
		overwrites, edits := pl.planRecords(sc)
		for _, p := range []*Plan{overwrites, edits} {
			if err := w.apply(ctx, p); err != nil {
				return err
			}
		}
		pl.found.items = slices.Concat(pl.found.items, putBack, overwrites.Items)
		pl.found.syncDue = pl.found.syncDue || len(pl.finished) > 0 || slices.ContainsFunc(sc.hooks, func(s *seenHook) bool {
			return sc.judge(s) == byOverwrite && !s.file.HasContent(s.shipped.Sum)
		})
		pl.found.retry = sc.writer == running
		// What was put back is finished in a further turn, also if the other writer has only just ended.
		if len(putBack)+len(pl.displaced) == 0 || sc.writer == running || o.DryRun {
			break
		}
	}
	return nil
}

// apply applies a plan that the caller does not get to see, and keeps its notes.
func (w *workspace) apply(ctx context.Context, p *Plan) error {
	err := w.applier.apply(ctx, p)
	for _, note := range p.Notes {
		w.notes.add("%s", note)
	}
	return err
}

// keepDisabled takes the last execute bits from each file that its owner may not
// execute. chmod -x leaves them under some umasks, and the other writer's chmod -R
// ug+rwX would then switch the hook on.
func (w *workspace) keepDisabled(sc *scan, dryRun bool) {
	const executeBits fs.FileMode = 0o111
	for _, s := range sc.hooks {
		if s.installed.Kind != File || s.file.Executable || s.mode&executeBits == 0 || s.open || w.planner.unfinished[s.path] {
			continue
		}
		if !dryRun {
			if err := w.installed.FS.Chmod(s.path, s.mode&^executeBits); err != nil {
				continue // The next scan tries again.
			}
		}
		s.mode &^= executeBits
		w.notes.add("%s is disabled, and loses its other execute bits too, or the snap would switch it on again", s.path)
	}
}
