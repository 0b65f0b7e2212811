package sync

import "bytes"

// A shipped copy has taken the place of an edit, a chmod -x or a deletion. That is
// the operator's choice only if a daemon was watching, and knows that the other
// writer has not run. In every other case it is an overwrite. This file has those
// rules, and recording.go records what they find.

// activity is what the other writer has done since the last scan.
type activity int

const (
	// unwatched means that we cannot tell.
	unwatched activity = iota
	// idle means that a daemon was watching, and the other writer has not run.
	idle
	running
	finished
	// interrupted means that it was running, and has ended without moving its stamp.
	interrupted
)

// lastRun is what a scan saw of the other writer.
type lastRun struct {
	// Stamp is that of OtherWriter. It keeps its earlier value for as long as the
	// program runs.
	Stamp   int64 `json:"stamp,omitempty"`
	Running bool  `json:"running,omitempty"`
}

func activitySince(last, now lastRun, watched bool) activity {
	switch {
	case now.Running:
		return running
	case last.Stamp != 0 && now.Stamp != last.Stamp:
		return finished
	case last.Running:
		return interrupted
	case watched && last.Stamp != 0:
		return idle
	}
	return unwatched
}

// hasRun reports whether the other writer is known to have run.
func (a activity) hasRun() bool { return a != unwatched && a != idle }

// verdict says whose work an installed file is.
type verdict int

const (
	// byOperator is the operator's choice, or no change at all.
	byOperator verdict = iota
	// byOverwrite is a shipped copy, or the start of one, that another program has written.
	byOverwrite
	// inDoubt is an unknown text that came at the time of an overwrite. It may be
	// the operator's, or that of a revision which is gone. It stays, and the earlier
	// edit is reported.
	inDoubt
	// notYet is a file that a program is still writing.
	notYet
)

func (sc *scan) judge(s *seenHook) verdict {
	switch {
	// A program may keep a hook open for ever, so a whole shipped copy is not waited
	// for. The other writer is about to close it, though, or to write the rest.
	case s.open && s.file != s.shipped, sc.writer == running && (s.open || len(s.rest) > 0):
		return notYet
	case sc.writer == idle || s.file.Kind != File:
		return byOperator
	case sc.isCopiedIn(s) || sc.isCutShort(s):
		return byOverwrite
	case s.known || !s.written() || s.putBack || s.extended:
		return byOperator
	case sc.writer.hasRun() || sc.rewritten > 0 || len(s.rest) > 0 && len(s.data) == 0:
		return inDoubt
	}
	return byOperator
}

// isCopiedIn reports whether a hook has become a shipped copy in a way that an overwrite can explain.
func (sc *scan) isCopiedIn(s *seenHook) bool {
	if !s.written() {
		// chmod +x writes nothing. It is the operator's, unless the other writer has run.
		return sc.writer.hasRun() && s.file == s.shipped && s.last.SavedEdit.Edit.Kind == File
	}
	// An earlier revision's copy that comes alone, and displaces nothing, is an edit.
	displaces := s.last.SavedEdit.Edit.Kind == File || s.last.Modified == noFile
	return s.rewritten() && (s.file.HasContent(s.shipped.Sum) || displaces || sc.writer.hasRun() || sc.rewritten > 1)
}

// isCutShort reports whether cp was killed, or the disk was full, in the middle of
// a hook. The operator may have deleted the last lines too, or all of them, so it
// takes a further sign.
func (sc *scan) isCutShort(s *seenHook) bool {
	switch {
	case len(s.rest) == 0 || !s.written():
		return false
	case sc.writer == interrupted:
		return true
	case len(s.data) == 0:
		return sc.rewritten > 0 && sc.writer != finished
	}
	endsInsideALine := !bytes.HasSuffix(s.data, []byte("\n")) && s.rest[0] != '\n'
	// A disk fills at the end of a block. Elsewhere, a hook that alone has lost
	// the end of a line, and no edit with it, is the operator's work.
	const block = 512
	return endsInsideALine && (len(s.data)%block == 0 || sc.rewritten > 0 || s.lastSeen().Before != s.last.copy())
}

// losesSomething reports whether a sync would end differently because the hook
// was overwritten.
func (s *seenHook) losesSomething(restores bool) bool {
	lost := s.lastSeen()
	switch {
	case restores && s.renamedFrom != nil && lost.Before.Kind == Absent:
		// The shipped copy is in the way of what would follow the hook to its new name.
		return s.renamedFrom.installed != s.renamedFrom.recorded.copy()
	case s.last.SavedEdit.Edit.Kind == Absent && (s.last.Modified == 0 || s.installed.Kind == Link):
		return false // Nothing is known of what was there.
	case s.last.Overwritten != 0 && lost.Before.HasContent(standIn.Sum):
		return false // The empty file that was in doubt was the start of this copy.
	}
	without := decide(s.shipped, lost.Recorded, lost.Before).after
	return without != s.shipped && without != decide(s.shipped, s.last, s.file).after
}

// mayLoseSomething reports whether a text that is in doubt has taken the place of
// an edit or a deletion, or has switched a disabled hook on.
func (s *seenHook) mayLoseSomething() bool {
	lost := s.lastSeen()
	wasSwitchedOff := lost.Before != s.last.copy() && !lost.Before.Executable
	return s.shipped.Kind == File && s.last.Overwritten == 0 && (lost.Edit || wasSwitchedOff && s.file.Executable)
}
