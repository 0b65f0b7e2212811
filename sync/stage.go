package sync

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// errShippedChanged means that a shipped file no longer has the checksum that the plan saw.
var errShippedChanged = errors.New("it changed while it was read")

// writeSlot writes the new file of a step, and returns the names to flush.
func (w *writer) writeSlot(st *step, modified time.Time) (written []string, err error) {
	slot := transaction.SlotName(st.Slot)
	if st.After.Kind != File {
		return files.Clone(st.saved.fs, st.saved.name, w.installed.FS, slot)
	}
	attrs, err := w.attrsAfter(st)
	if err != nil {
		return nil, transaction.Raced(err)
	}
	attrs.NotKept = func(attribute string, why error) {
		w.notes.add("%s: its attribute %s could not be kept: %v", st.Path, attribute, why)
	}

	content, mismatch, err := w.openAfter(st)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	err = writeChecked(w.installed.FS, slot, content, attrs, st.After.Sum, mismatch)
	if err == nil && !modified.IsZero() {
		err = w.installed.FS.Chtimes(slot, modified, modified)
	}
	return []string{slot}, err
}

// attrsAfter returns the attributes of a step's new file.
func (w *writer) attrsAfter(st *step) (attrs files.Attrs, err error) {
	switch {
	case st.Before.Kind == File:
		attrs, err = files.ReadAttrs(w.installed.FS, string(st.source()))
	case st.saved.fs != nil:
		attrs, err = files.ReadAttrs(st.saved.fs, st.saved.name)
	default:
		attrs.Mode = w.tree.Mode(string(st.Path))
	}
	if st.afterMode != 0 {
		attrs.Mode = restoredMode(st.afterMode, 0, st.After.Executable)
	}
	attrs.Mode = withExecute(attrs.Mode, st.After.Executable)
	return attrs, err
}

// recordModes completes the records of the edits that a plan installs.
func (w *writer) recordModes(p *Plan) {
	for _, st := range p.steps {
		if r := p.records[string(st.Path)]; st.After.Kind == File && st.After == r.SavedEdit.Edit && st.replaces() && !p.onlyRemembers() {
			attrs, _ := w.attrsAfter(&st) // Writing the file meets the same error.
			r.SavedEdit.Mode = attrs.Mode.Perm()
			p.records[string(st.Path)] = r
		}
	}
}

// openAfter opens the content of a step's new file. mismatch is the error for
// content that turns out to have another checksum.
func (w *writer) openAfter(st *step) (content io.ReadCloser, mismatch, err error) {
	mismatch = transaction.ErrRaced
	switch {
	case st.content != nil:
		content = io.NopCloser(bytes.NewReader(st.content))
	case st.saved.fs != nil:
		content, err = st.saved.fs.OpenFile(st.saved.name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	case st.Before.HasContent(st.After.Sum):
		// Even a change of mode makes a new file: the old one may have hard links.
		content, err = w.installed.FS.OpenFile(string(st.source()), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
		err = transaction.Raced(err)
	default:
		content, err = w.tree.Content(string(st.Path))
		mismatch = errShippedChanged
	}
	return content, mismatch, err
}

// writeChecked writes a file, and returns mismatch unless it has the sum.
func writeChecked(fsys files.FS, name string, content io.Reader, attrs files.Attrs, sum hooks.Sum, mismatch error) error {
	hash := sha256.New()
	if err := files.Write(fsys, name, io.TeeReader(content, hash), attrs); err != nil {
		return err
	}
	if hooks.Sum(hash.Sum(nil)) != sum {
		return mismatch
	}
	return nil
}

// saveEdits puts the files that were replaced earlier into the new history entry.
func (w *writer) saveEdits(c *change) ([]string, error) {
	written := []string{path.Join(transaction.JournalFolder, transaction.SavedFolder)}
	if err := w.store.fs.Mkdir(written[0], 0o700); err != nil {
		return nil, err
	}
	for _, st := range c.Steps {
		if !st.displaces() {
			continue
		}
		if c.Made {
			// The file itself is kept, because a program may have it open.
			if err := w.store.fs.Link(st.saved.name, st.savedIn(transaction.JournalFolder)); err != nil {
				return nil, err
			}
			continue
		}
		names, err := files.Clone(w.store.fs, objectFile(st.Before.Sum), w.store.fs, st.savedIn(transaction.JournalFolder))
		if err != nil {
			return nil, err
		}
		written = append(written, names...)
	}
	return written, nil
}

// The objects folder keeps recorded copies by checksum, as the base of a diff
// or a merge once their revision is gone. It also keeps the edits that are
// recorded. An object is checked when it is read, so one that was only partly
// written counts as missing.

func objectFile(sum hooks.Sum) string { return objectsFolder + "/" + sum.String() }

// object is content that a record needs kept.
type object struct {
	hook string
	open func() (io.ReadCloser, error)
	// mismatch is the error for content that turns out to have another checksum.
	mismatch error
}

// writeObjects stores the content that a plan's records newly need, and returns
// the names to flush.
func (w *writer) writeObjects(p *Plan) ([]string, error) {
	objects := map[hooks.Sum]object{}
	for name, r := range p.records {
		last := w.store.state.records[name]
		for _, edit := range []Copy{r.SavedEdit.Edit, r.Draft} {
			if edit.Kind == File && edit.Sum != last.SavedEdit.Edit.Sum && edit.Sum != last.Draft.Sum {
				objects[edit.Sum] = object{name, func() (io.ReadCloser, error) { return w.openEdit(p, name, edit) }, transaction.ErrRaced}
			}
		}
		if r.exists() && r.Sum == shippedCopy(w.tree, name).Sum {
			objects[r.Sum] = object{name, func() (io.ReadCloser, error) { return w.tree.Content(name) }, errShippedChanged}
		}
	}
	if len(objects) == 0 {
		return nil, nil
	}
	if err := w.store.fs.MkdirAll(objectsFolder, 0o700); err != nil {
		return nil, err
	}
	written := []string{objectsFolder, "."}
	for sum, o := range objects {
		if err := w.writeObject(sum, o); err != nil {
			return nil, fmt.Errorf("%q: %w", o.hook, files.Cause(err))
		}
		written = append(written, objectFile(sum))
	}
	return written, nil
}

// openEdit opens an edit that is installed, or that the plan is about to install.
func (w *writer) openEdit(p *Plan, name string, edit Copy) (io.ReadCloser, error) {
	if data := p.texts[edit.Sum]; data != nil {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	for _, st := range p.steps {
		if !p.onlyRemembers() && string(st.Path) == name && st.After == edit {
			content, _, err := w.openAfter(&st)
			return content, err
		}
	}
	content, err := w.installed.FS.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	return content, transaction.Raced(err)
}

func (w *writer) writeObject(sum hooks.Sum, o object) error {
	switch present, err := transaction.Inspect(w.store.fs, objectFile(sum)); {
	case err != nil || present.HasContent(sum):
		return err
	case present.Kind != Absent:
		if err := w.store.fs.RemoveAll(objectFile(sum)); err != nil {
			return err
		}
	}
	content, err := o.open()
	if err != nil {
		return err
	}
	defer content.Close()
	err = writeChecked(w.store.fs, objectFile(sum), content, files.Attrs{Mode: 0o600}, sum, o.mismatch)
	if err != nil {
		_ = w.store.fs.Remove(objectFile(sum)) // This gives a full disk its space back.
	}
	return err
}

// readObject returns fs.ErrNotExist for an object that is missing or damaged.
func (s *store) readObject(sum hooks.Sum) ([]byte, error) {
	if s.fs == nil {
		return nil, fs.ErrNotExist
	}
	data, err := files.ReadFile(s.fs, objectFile(sum), maxTextSize)
	if err == nil && sha256.Sum256(data) != sum || errors.Is(err, files.ErrNotFile) {
		return nil, fs.ErrNotExist
	}
	return data, files.Cause(err)
}
