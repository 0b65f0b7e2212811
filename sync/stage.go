package sync

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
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
