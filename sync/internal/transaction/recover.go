package transaction

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// ErrNotArchived means that the hooks are all new, and only the history is behind.
var ErrNotArchived = errors.New("it is made, but not yet in the history")

// Journal is the part of a recovery that depends on what the stored files mean.
type Journal interface {
	// Read decodes JournalFile.
	Read() (Change, error)
	// KeepRecords copies the records of steps that cannot be rolled back from
	// NextStateFile into the state.
	KeepRecords([]Step) error
	// Rescue returns a journal that describes what a rollback left in the slots,
	// by their numbers.
	Rescue(map[int]Copy) ([]byte, error)
}

// writer makes every write of a recovery. Transaction writes to the disk, and
// preview to memory.
type writer interface {
	move(st Step, from, to string) error
	exchange(Step) error
	unlink(name, otherName string) error
	// remove removes a file or an empty folder.
	remove(name string) error
	// endRollback drops or archives the journal of a change that is rolled back.
	endRollback(c Change, rescue []byte) error
	// discard drops a change of which no step is in effect.
	discard() error
	// setAside keeps the files of a change whose journal is lost, and says where.
	setAside() (string, error)
	Archive(Change) error
}

type recovery struct {
	hooks   *Dir
	state   files.FS // nil if a dry run finds no state folder
	journal Journal
	writer  writer
}

// Recover completes or rolls back whatever change is under way, and returns a
// note on what it found. It can be cut short and run again at any point.
func (t Transaction) Recover(journal Journal) (note string, err error) {
	return recovery{t.Hooks, t.State, journal, t}.run()
}

func (r recovery) run() (note string, err error) {
	journalled := false
	if r.state != nil {
		journalled, err = files.Exists(r.state, JournalFolder)
	}
	if err != nil {
		return "", err
	}
	if !journalled {
		return r.withoutJournal()
	}
	c, err := r.journal.Read()
	switch {
	case files.Absent(err):
		return "", r.writer.discard()
	case errors.Is(err, stored.ErrDamaged):
		return r.setAside("the journal of an interrupted change is damaged")
	case err != nil:
		return "", err
	}
	uncommitted, err := files.Exists(r.state, NextStateFile)
	if err != nil {
		return "", err
	}
	if uncommitted && !c.RolledBack {
		return fmt.Sprintf("an interrupted %s is rolled back first", c.Command), r.rollBack(c)
	}
	if err := r.writer.Archive(c); err != nil {
		return "", fmt.Errorf("%w: %w", ErrNotArchived, err)
	}
	return "", nil
}

// withoutJournal deals with a staging folder that has no journal, as when the
// state folder was lost. It may contain an edit, so only an empty one is removed.
func (r recovery) withoutJournal() (string, error) {
	if staged, err := r.hooks.Has(StagingFolder); !staged {
		return "", err
	}
	if names, err := files.Names(r.hooks.FS, StagingFolder); err == nil && len(names) == 0 {
		return "", r.writer.discard()
	}
	return r.setAside("an interrupted change left files and no journal")
}

func (r recovery) setAside(why string) (string, error) {
	where, err := r.writer.setAside()
	if err != nil {
		return "", err
	}
	return why + "; " + where, nil
}

// Preview is Recover for a dry run. It writes nothing, and afterwards t.Hooks
// shows the folder as Recover would leave it. archived is set if Recover would
// move the journal into the history.
func (t Transaction) Preview(journal Journal) (note string, archived bool, err error) {
	t.Hooks.moved = map[string]string{}
	p := &preview{hooks: t.Hooks}
	note, err = recovery{t.Hooks, t.State, journal, p}.run()
	return note, p.archived, err
}

// preview is the writer that moves files in memory alone.
type preview struct {
	hooks    *Dir
	archived bool
}

// move fails where rename(2) would.
func (p *preview) move(_ Step, from, to string) error {
	d := p.hooks
	if err := d.checkFree(to); err != nil {
		return err
	}
	if _, err := d.typeOf(from); err != nil {
		return err
	}
	if kind, err := d.typeOf(path.Dir(to)); err != nil || !kind.IsDir() {
		return cmp.Or(err, error(syscall.ENOTDIR))
	}
	d.moved[to], d.moved[from] = d.Locate(from), ""
	return nil
}

func (p *preview) exchange(st Step) error {
	d, slot, name := p.hooks, st.slot(), st.Path
	d.moved[slot], d.moved[name] = d.Locate(name), d.Locate(slot)
	return nil
}

func (p *preview) unlink(name, _ string) error { return p.remove(name) }

func (p *preview) remove(name string) error {
	if p.hooks.isFolder(name) && !p.hooks.ContainsOnly(name, nil) {
		return fs.ErrExist
	}
	p.hooks.moved[name] = ""
	return nil
}

func (p *preview) Archive(Change) error {
	p.archived = true
	return nil
}

func (p *preview) endRollback(_ Change, rescue []byte) error {
	p.archived = rescue != nil
	return nil
}

func (*preview) discard() error            { return nil }
func (*preview) setAside() (string, error) { return "a sync sets its files aside", nil }
