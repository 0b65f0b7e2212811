package sync

import (
	"context"
	"errors"
	"fmt"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync/internal/merge"
)

// Resolution is a way to settle a conflict.
type Resolution int

// The resolutions.
const (
	// KeepEdit accepts the installed copy against today's shipped one.
	KeepEdit Resolution = iota + 1
	// TakeDefault installs the shipped copy, also in place of a deleted one.
	TakeDefault
	// MergeEdit merges the two, if the changes do not touch.
	MergeEdit
)

// Resolve settles the named hooks in one change: all of them, or with an error
// none. What it replaces moves to the history.
func Resolve(ctx context.Context, o Options, how Resolution, names ...string) (*Plan, error) {
	return o.resolve(ctx, names, func(s *session, j *judged) error {
		switch how {
		case KeepEdit:
			s.keepEdit(j)
			return nil
		case TakeDefault:
			j.takeDefault()
			return nil
		case MergeEdit:
			return s.mergeEdit(j)
		}
		return fmt.Errorf("unknown resolution %d", how)
	})
}

// ResolveWith settles a hook with content that the operator made from the
// Comparison's copies. It refuses content with conflict markers or that does
// not parse, and a hook that has changed since the comparison.
func ResolveWith(ctx context.Context, o Options, from Comparison, content []byte) (*Plan, error) {
	return o.resolve(ctx, []string{from.Path}, func(_ *session, j *judged) error {
		switch {
		case j.shipped.Kind == Absent:
			return errors.New("it is no longer shipped, so it is yours to edit in place")
		case j.installed != from.Installed.Copy || j.shipped != from.Shipped.Copy:
			return errors.New("it has changed meanwhile")
		}
		if err := merge.CheckMarkers(content, from.Installed.Data, from.Shipped.Data); err != nil {
			return err
		}
		// The parser is no judge of a script whose shipped form it rejects too.
		if err := merge.CheckScript(j.path, content); err != nil && merge.CheckScript(j.path, from.Shipped.Data) == nil {
			return err
		}
		j.settleWith(append([]byte{}, content...), Merge, "merged by hand")
		return nil
	})
}

func (o Options) resolve(ctx context.Context, names []string, settle func(*session, *judged) error) (*Plan, error) {
	if len(names) == 0 {
		return nil, errors.New("no hook is named")
	}
	o.Merge = false
	return o.change(ctx, func(s *session) (*Plan, error) {
		picked, err := s.pick(names)
		if err != nil {
			return nil, err
		}
		p := s.newPlan(Resolving)
		for _, j := range picked {
			if err := s.resolveOne(j, settle); err != nil {
				return nil, fmt.Errorf("cannot resolve %q: %w", j.path, err)
			}
			if s.remember(j); !j.moves() && j.record.equal(s.state.records[j.path]) {
				p.Items = append(p.Items, j.item())
			} else {
				s.add(p, j)
			}
		}
		return p, nil
	})
}

// errNoConflict leaves a hook exactly as a sync would.
var errNoConflict = errors.New("there is nothing to merge")

func (s *session) resolveOne(j *judged, settle func(*session, *judged) error) error {
	if j.from != "" {
		return hint.With(fmt.Errorf("it is still to be renamed from %q", j.from), `run "hook-sync sync" first`)
	}
	if err := settle(s, j); errors.Is(err, errNoConflict) {
		return nil
	} else if err != nil {
		return err
	}
	j.record.Held, j.record.Seen, j.record.Overwritten, j.warn = nil, seen{}, 0, false
	switch {
	case !j.moves():
		return nil
	case j.installed.Kind == Blocked:
		return hint.With(errors.New(describeEdit(j.installed)), "nothing is written through a link: put a real folder there")
	}
	return s.view.frozen(j.path)
}

func (s *session) keepEdit(j *judged) {
	kept := j.recorded
	kept.Held = nil
	switch {
	case j.shipped.Kind == Absent && kept.live():
		kept.Fate = left
	case j.shipped.Kind == Absent:
	case kept.exists() && j.installed.Kind == File && s.view.frozen(j.path) == nil:
		// A shipped change of the execute bit is no part of the conflict.
		kept.Sum = j.shipped.Sum
	default:
		kept = kept.settledAt(j.shipped)
	}
	switch j.verdict = decide(j.shipped, kept, j.installed); j.action {
	case Keep, unlisted:
		j.action, j.reason = Keep, "accepted as it is"
	default:
	}
}

func (j *judged) takeDefault() {
	j.after, j.record, j.reason = j.shipped, j.recorded.settledAt(j.shipped), "the shipped copy"
	switch {
	case j.shipped.Kind == Absent:
		j.record, j.reason = j.recorded, "no longer shipped"
		if j.record.exists() {
			j.record.Fate = removed
		}
	case j.installed.Kind == File && j.installed.Sum != j.shipped.Sum && j.recorded.Executable && !j.installed.Executable:
		// The conflict is about content. A second resolve enables the hook.
		j.after.Executable = false
		j.reason += bitRemark(j.shipped, j.after)
	}
	if j.action = actionFor(j.installed, j.after); j.action == Keep {
		j.action = None
	}
}

func (s *session) mergeEdit(j *judged) error {
	if j.action != Conflict {
		if j.moves() {
			return hint.With(fmt.Errorf("it has no conflict: %s", j.reason), `run "hook-sync sync"`)
		}
		if j.action == unlisted {
			j.action, j.reason = Keep, "no longer shipped"
		}
		return errNoConflict
	}
	return hint.With(s.merge(j), "merge it by hand with --edit, or choose --keep or --take-default")
}
