package sync

import (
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
// or a merge once their revision is gone. An object is checked when it is
// read, so one that is torn counts as missing.

func objectFile(sum hooks.Sum) string { return objectsFolder + "/" + sum.String() }

// writeObjects stores the content that changed records newly need, and returns
// the names to flush.
func (w *writer) writeObjects(changed map[string]record) ([]string, error) {
	type object struct {
		sum  hooks.Sum
		path string
		edit bool
	}
	var objects []object
	listed := map[hooks.Sum]bool{{}: true}
	for name, r := range changed {
		if r.Sum == shippedCopy(w.tree, name).Sum && !listed[r.Sum] {
			objects, listed[r.Sum] = append(objects, object{r.Sum, name, false}), true
		}
		if sum := r.SavedEdit.Edit.Sum; !listed[sum] && w.store.state.records[name].SavedEdit.Edit.Sum != sum {
			objects, listed[sum] = append(objects, object{sum, name, true}), true
		}
	}
	if len(objects) == 0 {
		return nil, nil
	}
	if err := w.store.fs.MkdirAll(objectsFolder, 0o700); err != nil {
		return nil, err
	}
	written := []string{objectsFolder, "."}
	for _, o := range objects {
		if err := w.writeObject(o.sum, o.path, o.edit); err != nil {
			return nil, fmt.Errorf("%q: %w", o.path, files.Cause(err))
		}
		written = append(written, objectFile(o.sum))
	}
	return written, nil
}

func (w *writer) writeObject(sum hooks.Sum, hook string, edit bool) (err error) {
	switch present, err := inspect(w.store.fs, objectFile(sum)); {
	case err != nil || present.hasContent(sum):
		return err
	case present.Kind != Absent:
		if err := w.store.fs.RemoveAll(objectFile(sum)); err != nil {
			return err
		}
	}
	var content io.ReadCloser
	mismatch := errChanged
	if edit {
		content, err = w.installed.FS.OpenFile(hook, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
		err, mismatch = transaction.Raced(err), transaction.ErrRaced
	} else {
		content, err = w.tree.Content(hook)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	err = writeChecked(w.store.fs, objectFile(sum), content, files.Attrs{Mode: 0o600}, sum, mismatch)
	if err != nil {
		_ = w.store.fs.Remove(objectFile(sum)) // gives a full disk its space back
	}
	return err
}

// readObject returns fs.ErrNotExist for an object that is missing or torn.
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
