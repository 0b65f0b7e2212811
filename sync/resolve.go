package sync

import (
	"context"
	"errors"
	"fmt"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync/internal/merge"
)

// Resolution is a way to resolve a conflict.
type Resolution int

// The resolutions.
const (
	// KeepEdit accepts the installed copy against today's shipped one.
	KeepEdit Resolution = iota + 1
	// TakeDefault installs the shipped copy, also in place of a deleted one.
	TakeDefault
	// MergeEdit merges the two, if the changes do not overlap.
	MergeEdit
)

// Resolve resolves the named hooks in one change: all of them, or with an error
// none. What it replaces moves to the history.
func Resolve(ctx context.Context, o Options, how Resolution, names ...string) (*Plan, error) {
	return o.resolve(ctx, names, how, func(pl *planner, h *hookPlan) error {
		switch how {
		case KeepEdit:
			pl.keepEdit(h)
			return nil
		case TakeDefault:
			h.takeDefault()
			return nil
		case MergeEdit:
			return pl.mergeEdit(h)
		}
		return fmt.Errorf("unknown resolution %d", how)
	})
}

// ResolveWith resolves a hook with content that the operator made from the
// Comparison's copies. It refuses content with conflict markers or that does
// not parse, and a hook that has changed since the comparison.
func ResolveWith(ctx context.Context, o Options, from Comparison, content []byte) (*Plan, error) {
	return o.resolve(ctx, []string{from.Path}, MergeEdit, func(_ *planner, h *hookPlan) error {
		switch {
		case h.shipped.Kind == Absent:
			return errors.New("it is no longer shipped, so edit the installed file directly")
		case h.installed != from.Installed.Copy || h.shipped != from.Shipped.Copy:
			return hint.Mark(ErrChanged, errors.New("it has changed meanwhile"))
		}
		if err := merge.CheckMarkers(content, from.Installed.Data, from.Shipped.Data); err != nil {
			return hint.Mark(ErrBadContent, err)
		}
		// If the parser rejects the shipped copy too, its opinion is of no use.
		if err := merge.CheckScript(h.path, content); err != nil && merge.CheckScript(h.path, from.Shipped.Data) == nil {
			return hint.Mark(ErrBadContent, err)
		}
		h.installMerged(append([]byte{}, content...), "merged by hand")
		return nil
	})
}

func (o Options) resolve(ctx context.Context, names []string, how Resolution, choose func(*planner, *hookPlan) error) (*Plan, error) {
	if len(names) == 0 {
		return nil, errors.New("no hook is named")
	}
	o.Merge = false
	return o.change(ctx, func(pl *planner) (*Plan, error) {
		pl.wantsOverwritten = how != TakeDefault
		picked, err := pl.pick(names)
		if err != nil {
			return nil, err
		}
		p := pl.newPlan(Resolving)
		for _, h := range picked {
			if err := pl.resolveOne(h, choose); err != nil {
				return nil, fmt.Errorf("cannot resolve %q: %w", h.path, err)
			}
			pl.recordNames(h)
			pl.recordFile(p, h)
			if !h.moves() && h.record.equal(pl.store.state.records[h.path]) {
				p.Items = append(p.Items, pl.item(h))
			} else {
				pl.add(p, h)
			}
		}
		return p, nil
	})
}

// errNoConflict leaves a hook exactly as a sync would.
var errNoConflict = errors.New("there is nothing to merge")

func (pl *planner) resolveOne(h *hookPlan, choose func(*planner, *hookPlan) error) error {
	if errors.Is(h.unreadable, files.ErrOpenForWriting) {
		return hint.With(hint.Mark(ErrBusy, h.unreadable), "try again when that program has closed the file")
	}
	if h.from != "" {
		return hint.With(hint.Mark(ErrSyncFirst, fmt.Errorf("it has not yet been renamed from %q", h.from)), `run "hook-sync sync" first`)
	}
	if err := choose(pl, h); errors.Is(err, errNoConflict) {
		return nil
	} else if err != nil {
		return err
	}
	h.record.Overwritten, h.warn = 0, false
	switch {
	case !h.moves():
		return nil
	case h.installed.Kind == Blocked:
		return hint.With(hint.Mark(ErrNotWritable, errors.New(describeEdit(h.installed))), "hook-sync does not write through a link, so put a real folder there")
	}
	return hint.Mark(ErrNotWritable, pl.installed.CheckWritable(h.path))
}

func (pl *planner) keepEdit(h *hookPlan) {
	kept := h.recorded
	kept.Pinned = nil
	switch {
	case h.shipped.Kind == Absent && kept.live():
		kept.Retired = leftToOperator
	case h.shipped.Kind == Absent:
	case kept.exists() && h.installed.Kind == File && pl.installed.CheckWritable(h.path) == nil:
		// A shipped change of the execute bit is no part of the conflict.
		kept.Sum = h.shipped.Sum
	default:
		kept = kept.withCopy(h.shipped)
	}
	h.decision = decide(h.shipped, kept, h.installed)
	if h.action == Keep || h.action == unlisted {
		h.action, h.reason = Keep, "accepted as it is"
	}
}

func (h *hookPlan) takeDefault() {
	h.cancelReversal()
	h.after, h.record, h.reason = h.shipped, h.recorded.withCopy(h.shipped), "the shipped copy"
	switch {
	case h.shipped.Kind == Absent:
		h.record, h.reason = h.recorded, "no longer shipped"
		if h.record.exists() {
			h.record.Retired = removed
		}
	case h.installed.Kind == File && h.installed.Sum != h.shipped.Sum && h.recorded.Executable && !h.installed.Executable:
		// The conflict is about content. A second resolve enables the hook.
		h.after.Executable = false
		h.reason += bitRemark(h.shipped, h.after)
	}
	h.action, h.record.Pinned = actionFor(h.installed, h.after), nil
	if h.action == Keep {
		h.action = None
	}
}

func (pl *planner) mergeEdit(h *hookPlan) error {
	if h.action != Conflict && h.reversal != nil {
		return nil // The package has not changed the hook, so the edit just comes back.
	}
	if h.action != Conflict {
		if h.moves() {
			return hint.With(hint.Mark(ErrSyncFirst, fmt.Errorf("it has no conflict: %s", h.reason)), `run "hook-sync sync"`)
		}
		if h.action == unlisted {
			h.action, h.reason = Keep, "no longer shipped"
		}
		return errNoConflict
	}
	return hint.With(hint.Mark(ErrCannotMerge, pl.merge(h)), "merge it by hand with --edit, or choose --keep or --take-default")
}
