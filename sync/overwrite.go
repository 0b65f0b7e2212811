package sync

import (
	"slices"
	"strings"
	"time"
)

// When a shipped copy has taken an edit's place, either another program has
// overwritten the hooks or the operator has put that copy back. An overwrite
// rewrites all shipped hooks together, so the other hooks' mtimes tell which.

const (
	// longestCopy is how far apart the mtimes of one overwrite can be.
	longestCopy = 10 * time.Second
	// copyPause is how long cp may take between one file and the next.
	copyPause = 250 * time.Millisecond
)

// cause says who has put shipped copies into the hooks folder.
type cause int

const (
	// byOverwrite is another program. Its work can be reversed.
	byOverwrite cause = iota
	// byOperator is the operator, whose choice stands.
	byOperator
	// byEither means that the mtimes do not show who. The edits are saved and
	// reported, and not restored.
	byEither
)

// cause says who has rewritten the hooks, going by all of them together.
func (l look) cause() cause {
	var (
		times []int64
		// leftAlone counts the hooks that an overwrite would have rewritten too.
		leftAlone int
		// seenBefore counts the rewritten hooks of which an earlier mtime is known.
		seenBefore int
		// beingWritten counts the hooks of which nothing can be said yet.
		beingWritten int
	)
	for _, s := range l.hooks {
		switch {
		case s.rewritten() && s.last.Modified == 0 && s.last.exists():
			return byEither // The record is from before edits were recorded.
		case s.rewritten():
			times = append(times, s.modified)
			if s.last.Modified != 0 {
				seenBefore++
			}
		case s.isLeftAlone() && s.beingWritten:
			beingWritten++
		case s.isLeftAlone():
			leftAlone++
		}
	}
	switch {
	case len(times) == 1 && leftAlone > 0:
		return byOperator
	case len(times) < 2 || leftAlone > 0 || beingWritten > 0 || seenBefore == 0:
		return byEither
	}
	first, last := slices.Min(times), slices.Max(times)
	if time.Duration(last-first) > longestCopy || l.hasEditFromBefore(first) {
		return byEither
	}
	return byOverwrite
}

// hasEditFromBefore reports whether a shipped hook has an edit that an overwrite
// at that time would have replaced. It is no proof that there was none, because
// cp -p brings an old mtime along.
func (l look) hasEditFromBefore(modified int64) bool {
	return slices.ContainsFunc(l.hooks, func(s *seenHook) bool {
		return s.isCopied() && s.file.Kind == File && !s.shippedOnce && s.modified < modified
	})
}

// isCopied reports whether every overwrite rewrites the hook. One that copies
// "default-hooks/*" leaves out the names that start with a dot.
func (s *seenHook) isCopied() bool {
	return s.shipped.Kind == File && !strings.HasPrefix(s.path, ".")
}

// isLeftAlone reports whether a shipped hook is known not to have been
// overwritten yet. One that was edited or deleted since says nothing either way.
func (s *seenHook) isLeftAlone() bool {
	return s.isCopied() && (s.beingWritten || s.last.Modified != 0 && !s.touched())
}

// looksPartial reports whether some hooks are rewritten and others are not.
func (l look) looksPartial() bool {
	return slices.ContainsFunc(l.hooks, (*seenHook).rewritten) && slices.ContainsFunc(l.hooks, (*seenHook).isLeftAlone)
}

// copyMayBeUnderWay reports whether the rest of an overwrite may be about to follow.
func (l look) copyMayBeUnderWay() bool {
	return l.looksPartial() && slices.ContainsFunc(l.hooks, func(s *seenHook) bool {
		return s.rewritten() && l.age(s) < copyPause || s.beingWritten && l.age(s) < longestCopy
	})
}

// wasDeleted reports whether a hook that the operator had deleted is back.
func (s *seenHook) wasDeleted() bool {
	return s.rewritten() && s.last.Modified == noFile && (s.last.live() || s.last.Pinned != nil)
}

// causeOfReinstall is cause for a deleted hook that is back, and that the other
// writer is known to install again by itself (see Options.Reinstalled). If that program
// is not running any more, its chmod -R shows that it ran just afterwards.
func (pl *planner) causeOfReinstall(l look, s *seenHook) cause {
	// snapd ends a configure hook after five minutes.
	const longestRun = 5 * time.Minute
	changed, ok := pl.installed.AttributesChanged()
	after := changed.Sub(time.Unix(0, s.modified))
	if l.otherWriter() != "" || ok && after >= 0 && after <= longestRun {
		return byOverwrite
	}
	return byEither
}
