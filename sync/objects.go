package sync

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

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
