package transaction

import (
	"cmp"
	"io/fs"
	"path"
	"syscall"
)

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
