package sync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// Watch guards edits against a package that overwrites its installed hooks
// itself. It records the edits that it sees, as every call does with
// Options.RecordEdits. The plan lists each edit that this call found overwritten.
//
// Watch changes no hook, unless Options.RestoreEdits is set and there is an
// overwrite to reverse. It then does what Run does, but never waits for
// Options.OtherWriter: it sets Plan.Retry instead. If nothing has changed, it writes
// nothing.
func Watch(ctx context.Context, o Options) (*Plan, error) {
	o.RecordEdits, o.neverWait = true, true
	var found *Plan
	p, err := o.change(ctx, func(pl *planner) (*Plan, error) {
		found = pl.newPlan(Syncing)
		found.Items, found.Change, found.Retry = pl.edits.reported, pl.edits.entry, len(pl.edits.unfinished) > 0
		if !pl.hasEditsToRestore() {
			return found, nil
		}
		p, err := pl.planSync()
		p.Retry = found.Retry
		return p, err
	})
	if errors.Is(err, errOtherWriter) && found != nil {
		found.Retry = true
		return found, nil
	} else if errors.Is(err, errOtherWriter) {
		return &Plan{Items: []Item{}, Retry: true}, nil
	}
	return p, err
}

// recordEdits brings the records up to date with the installed files, and saves
// the edits that were replaced. It comes before every plan, and the plan sees
// the same files. Otherwise a sync could accept an overwrite that came in
// between, and forget the edit.
func (w *workspace) recordEdits(ctx context.Context, o Options) error {
	if !w.planner.recordsEdits {
		return nil
	}
	const attempts = 4
	look := w.planner.lookAtHooks()
	if look.looksPartial() {
		// The hooks are read one by one. A whole overwrite may have come in between,
		// and the one hook that was read after it would seem to be put back alone.
		look = w.planner.lookAtHooks()
	}
	for attempt := 1; attempt < attempts && look.copyMayBeUnderWay() && look.otherWriter() == ""; attempt++ {
		if err := sleep(ctx, copyPause); err != nil {
			return err
		}
		look = w.planner.lookAtHooks()
	}
	overwrites, edits := w.planner.planRecords(look)
	if len(w.planner.edits.unfinished) > 0 && look.otherWriter() != "" && o.waits() {
		return otherWriterError(look.otherWriter())
	}
	for _, p := range []*Plan{overwrites, edits} {
		if err := w.applier.apply(ctx, p); err != nil {
			return err
		}
		*w.notes = append(*w.notes, p.Notes...)
	}
	w.planner.edits.entry = cmp.Or(overwrites.Change, w.planner.edits.entry)
	w.planner.edits.reported = slices.Concat([]Item{}, w.planner.edits.reported, overwrites.Items)
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
