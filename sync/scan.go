package sync

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// scan compares the hooks folder with what the records say was there last time.
type scan struct {
	hooks []*seenHook
	// rewritten counts the hooks into which a shipped copy has been written.
	rewritten int
	// writer is what the other writer has done, and lastRun is what to store of that.
	writer  activity
	lastRun lastRun
	// process describes the other writer if it is running.
	process string
}

// seenHook is one hook in a scan.
type seenHook struct {
	*copies
	// last is the stored record.
	last record
	// file is the installed copy, or for a link the file that it leads to.
	file Copy
	mode fs.FileMode
	// modified is as in record.Modified.
	modified int64
	// renamedFrom is the hook's former self, if the next sync renames it.
	renamedFrom *copies
	// known is set if some revision has shipped the file's content.
	known bool
	// putBack is set if the edit has been put back during the other writer's latest run.
	putBack bool

	// The other fields are set only for a file that has changed.

	data []byte
	// open is set if a program has not finished writing the file. Such a file is
	// saved, but is no edit until it is closed.
	open bool
	// rest is what is missing, if the file has only the start of the shipped copy.
	rest []byte
	// extended is set if the file is the last edit, with more text after it.
	extended bool
}

// scanHooks reads the hooks folder anew. Later plans see the same files. Unless ask
// is set, it asks whether the other writer is running only if something has changed.
func (pl *planner) scanHooks(ask bool) *scan {
	sc := new(scan)
	// The other writer may end while the files are read, and what it wrote last must
	// not pass for the operator's at the next scan. So it is asked before and after.
	last, stampBefore := pl.store.state.OtherWriter, pl.otherWriter.Stamp()
	if ask || last.Running {
		sc.process = pl.otherWriter.Running()
	}
	pl.probed, pl.unfinished, pl.displaced = map[string]files.Probed{}, map[string]bool{}, pl.store.displacedFiles()
	renames := findRenames(pl.readCopies(), pl.tree.Hooks)
	for _, c := range pl.readCopiesOf(pl.knownPaths(pl.ownFiles()...)) {
		s := pl.scanHook(c)
		s.renamedFrom = renames[c.path]
		sc.hooks = append(sc.hooks, s)
		ask = ask || s.written() || s.file != s.lastSeen().Before
		if s.rewritten() && s.last.Modified != 0 {
			sc.rewritten++
		}
	}
	// Asking reads all of /proc, which an idle node is spared.
	sc.lastRun = lastRun{Stamp: stampBefore}
	if ask || len(pl.displaced) > 0 || last != sc.lastRun {
		if sc.process == "" {
			sc.process = pl.otherWriter.Running()
		}
		sc.writer = activitySince(last, lastRun{pl.otherWriter.Stamp(), sc.process != ""}, pl.otherWriter.IsWatched())
	}
	if sc.writer == running {
		sc.lastRun = lastRun{last.Stamp, true}
	}
	return sc
}

// ownFiles lists every file in the events' folders, and every one that has a record.
// A later revision may ship a hook of the same name, and overwrite it.
func (pl *planner) ownFiles() []string {
	names := slices.Collect(maps.Keys(pl.store.state.records))
	if pl.installed.FS == nil {
		return names
	}
	folders, _ := files.Names(pl.installed.FS, ".")
	for _, folder := range folders {
		if kind, err := pl.installed.FS.Type(folder); err != nil || !kind.IsDir() || !strings.HasSuffix(folder, ".d") {
			continue
		}
		children, _ := files.Names(pl.installed.FS, folder)
		for _, child := range children {
			if name := folder + "/" + child; hookfile.CheckPath(name) == nil {
				names = append(names, name)
			}
		}
	}
	return names
}

func (pl *planner) scanHook(c *copies) *seenHook {
	s := &seenHook{copies: c, last: pl.store.state.records[c.path], putBack: len(pl.displaced[c.path])+len(pl.finished[c.path]) > 0}
	installed := filepath.Join(pl.installed.Path, pl.installed.Locate(c.path))
	switch {
	case c.installed.Kind == File:
		s.file, s.mode, s.modified = c.installed, pl.probed[c.path].Mode.Perm(), pl.probed[c.path].Modified
	case c.installed.Kind == Link:
		// cp writes through a link, so the file that it leads to is at stake.
		s.read(installed)
	case c.installed.Kind == Absent && s.last.expectsFile() && pl.installed.FS != nil:
		s.modified = noFile
	}
	s.known = pl.wasShipped(s)
	isNewlyInstalled := s.last.Modified == 0 && s.file == s.shipped
	if s.file.Kind != File || isNewlyInstalled || !s.written() && s.file == s.lastSeen().Before {
		s.open = false
		return s
	}
	if c.installed.Kind == File {
		// This second reading counts, because it knows whether the file is complete.
		s.read(installed)
		if s.file.Kind != File {
			pl.unfinished[c.path] = true
			return s
		}
		s.known = pl.wasShipped(s)
		c.installed, pl.probed[c.path] = s.file, files.Probed{Mode: s.mode, Sum: s.file.Sum, Modified: s.modified}
	}
	if s.known || s.file.Kind != File {
		return s
	}
	if c.shipped.Kind == File {
		shipped := Content{Copy: c.shipped}
		shipped.read(pl.tree.Content(c.path))
		if rest, isStart := bytes.CutPrefix(shipped.Data, s.data); isStart {
			s.rest = rest
		}
	}
	if edit, err := pl.store.readObject(s.last.SavedEdit.Edit.Sum); err == nil && len(edit) > 0 {
		s.extended = bytes.HasPrefix(s.data, edit)
	}
	return s
}

func (pl *planner) wasShipped(s *seenHook) bool {
	return s.file.HasContent(s.shipped.Sum) || s.file.HasContent(s.recorded.Sum) ||
		slices.ContainsFunc(pl.earlierCopies(s.copies, ""), func(earlier Copy) bool { return s.file.HasContent(earlier.Sum) })
}

// read reads the file at a path, and follows links. No program can open it for
// writing meanwhile. What cannot be read counts as no file.
func (s *seenHook) read(name string) {
	s.file, s.modified = Copy{}, 0
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > hookfile.MaxSize {
		return
	}
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	release, leaseErr := files.Lease(f)
	defer release()
	data, readErr := io.ReadAll(io.LimitReader(f, hookfile.MaxSize))
	info, err := f.Stat()
	if err != nil || readErr != nil {
		return
	}
	s.data, s.mode, s.modified = data, info.Mode().Perm(), info.ModTime().UnixNano()
	s.file, s.open = fileOf(data, s.mode&0o100 != 0), errors.Is(leaseErr, files.ErrOpenForWriting)
}

// written reports whether the file was written, created or deleted since the last scan.
func (s *seenHook) written() bool {
	// The content counts too, because a program may set the mtime back.
	otherContent := s.file.Kind == File && !s.known
	if edit := s.last.SavedEdit.Edit; edit.Kind == File {
		otherContent = !s.file.HasContent(edit.Sum)
	}
	return otherContent || s.modified != s.last.Modified
}

// rewritten reports whether a shipped copy was written here since the last scan. Under
// a name that only another revision ships, that counts if it replaced the operator's text.
func (s *seenHook) rewritten() bool {
	return (s.shipped.Kind == File || s.last.SavedEdit.isText()) && s.known && s.written()
}

// lastSeen describes, as a step, how the file of the last scan became today's.
func (s *seenHook) lastSeen() step {
	st := s.last.lastSeen(s.path)
	st.After, st.Action = s.installed, actionFor(st.Before, s.installed)
	if s.installed.Kind == Link {
		st.Reason = overwrittenLink
	}
	return st
}
