package sync

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// look compares the hooks folder with what the records say was there last time.
type look struct {
	hooks []*seenHook
	now   time.Time
	// otherWriter asks once whether the other writer is running.
	otherWriter func() string
}

// seenHook is one hook in a look.
type seenHook struct {
	*copies
	// last is the stored record.
	last record
	// file is the installed copy, or for a link the file that it leads to.
	file   Copy
	linked bool
	// modified is the file's mtime, as in record.Modified.
	modified int64
	// shippedOnce is set if some revision has shipped the file's content, or if the
	// file is a copy of the shipped one that was cut short. Neither is an edit.
	shippedOnce bool
	// beingWritten is set if a program has not finished writing the file.
	beingWritten bool
}

// touched reports whether the file was written, created or deleted since the last look.
func (s *seenHook) touched() bool {
	// The content counts too, because a write may come after the mtime was read.
	otherContent := s.file.Kind == File && !s.shippedOnce
	if edit := s.last.SavedEdit.Edit; edit.Kind == File {
		otherContent = !s.file.hasContent(edit.Sum)
	}
	return otherContent || s.modified != s.last.Modified
}

// rewritten reports whether a shipped copy was put here since the last look.
func (s *seenHook) rewritten() bool {
	return s.shipped.Kind == File && s.shippedOnce && s.touched() && !s.beingWritten
}

func (l look) age(s *seenHook) time.Duration { return l.now.Sub(time.Unix(0, s.modified)).Abs() }

// lookAtHooks reads the hooks folder anew. Later plans see the same files.
func (pl *planner) lookAtHooks() look {
	pl.probed, pl.edits.unfinished = map[string]files.Probed{}, map[string]bool{}
	all := pl.readCopiesOf(pl.knownPaths(pl.addedHooks()...))
	l := look{now: time.Now(), otherWriter: stdsync.OnceValue(pl.otherWriter.Running)}
	for _, c := range all {
		s := &seenHook{copies: c, last: pl.store.state.records[c.path], file: c.installed, modified: pl.probed[c.path].Modified}
		installed := filepath.Join(pl.installed.Path, pl.installed.Locate(c.path))
		if c.installed.Kind == Link {
			// cp writes through a link, so the file that it leads to is at stake.
			target := files.ProbeClosed(installed, hooks.MaxSize)
			s.file, _ = copyOf(target.Probed)
			s.linked, s.modified, s.beingWritten = true, target.Modified, errors.Is(target.Err, files.ErrOpenForWriting)
		}
		s.shippedOnce = s.file.hasContent(c.shipped.Sum) || s.file.hasContent(c.recorded.Sum) ||
			slices.ContainsFunc(pl.earlierCopies(c, ""), func(earlier Copy) bool { return s.file.hasContent(earlier.Sum) })
		switch {
		case s.beingWritten:
		case c.installed.Kind == Absent && (s.last.exists() || s.last.Pinned != nil) && pl.installed.FS != nil:
			s.modified = noFile
		case s.file.Kind != File:
			s.modified = 0
		case !s.linked && s.touched() && (s.last.Modified != 0 || !s.shippedOnce):
			s.beingWritten = pl.isBeingWritten(l, s, installed)
		}
		l.hooks = append(l.hooks, s)
	}
	for _, s := range l.hooks {
		s.shippedOnce = s.shippedOnce || pl.isCutShort(l, s)
	}
	return l
}

// addedHooks lists the operator's own hooks. A later revision may ship one of
// the same name, and overwrite it.
func (pl *planner) addedHooks() (names []string) {
	for name, r := range pl.store.state.records {
		if r.SavedEdit.Edit.Kind == File {
			names = append(names, name)
		}
	}
	if pl.installed.FS == nil {
		return names
	}
	folders, _ := files.Names(pl.installed.FS, ".")
	for _, folder := range folders {
		event, isEvent := strings.CutSuffix(folder, ".d")
		if !isEvent {
			continue
		}
		entries, _ := hooks.List(pl.installed.Path, event)
		for _, entry := range entries {
			if entry.Skip == "" && hooks.CheckPath(entry.Path) == nil {
				names = append(names, entry.Path)
			}
		}
	}
	return names
}

// isBeingWritten reports whether a file that has changed is not yet complete. cp
// first empties a file, and that must not be saved in place of the real edit.
func (pl *planner) isBeingWritten(l look, s *seenHook, installed string) bool {
	again := files.ProbeClosed(installed, hooks.MaxSize)
	if again.Err != nil || again.Probed != pl.probed[s.path] {
		return true
	}
	if s.shippedOnce || l.age(s) > longestCopy {
		return false
	}
	// A script may write the file in pieces, and close it in between. But the
	// operator may have deleted the last lines, so the start of the shipped copy
	// counts as unfinished only if there is some other sign.
	isStart, endsEarly := pl.isStartOfShipped(s)
	return isStart && (!again.Closed || endsEarly && s.last.SavedEdit.Edit.Kind == File || l.otherWriter() != "")
}

// isStartOfShipped reports whether the shipped copy begins with the installed
// one. endsEarly is set if that is also empty, or stops in the middle of a line.
func (pl *planner) isStartOfShipped(s *seenHook) (isStart, endsEarly bool) {
	c := pl.compare(s.copies)
	isStart = c.Installed.Data != nil && len(c.Shipped.Data) > 0 && bytes.HasPrefix(c.Shipped.Data, c.Installed.Data)
	return isStart, isStart && !bytes.HasSuffix(c.Installed.Data, []byte("\n"))
}

// isCutShort reports whether an overwrite was killed, or the disk was full, in
// the middle of this file. The sign is a hook that was rewritten just before it.
func (pl *planner) isCutShort(l look, s *seenHook) bool {
	if s.installed.Kind != File || s.shippedOnce || s.beingWritten {
		return false
	}
	// An earlier look has seen the same file, and recorded no edit.
	seenBefore := s.modified == s.last.Modified && s.last.SavedEdit.Edit.Kind == Absent
	followsACopy := s.modified != s.last.Modified && slices.ContainsFunc(l.hooks, func(other *seenHook) bool {
		after := time.Duration(s.modified - other.modified)
		return other.rewritten() && other.last.Modified != 0 && after >= 0 && after < copyPause
	})
	if !seenBefore && !followsACopy {
		return false
	}
	_, endsEarly := pl.isStartOfShipped(s)
	return endsEarly
}
