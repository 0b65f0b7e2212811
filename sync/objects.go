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
)

// The objects folder keeps recorded copies by checksum, as the base of a diff
// or a merge once their revision is gone. An object is checked when it is
// read, so one that is torn counts as missing.

func objectFile(sum hooks.Sum) string { return objectsFolder + "/" + sum.String() }

// writeObjects stores the content that changed records newly need, and returns
// the names to flush.
func (s *session) writeObjects(changed map[string]record) ([]string, error) {
	type object struct {
		sum  hooks.Sum
		path string
		edit bool
	}
	var objects []object
	listed := map[hooks.Sum]bool{{}: true}
	for name, r := range changed {
		if r.Sum == s.shipped(name).Sum && !listed[r.Sum] {
			objects, listed[r.Sum] = append(objects, object{r.Sum, name, false}), true
		}
		if sum := r.Seen.Edit.Sum; !listed[sum] && s.state.records[name].Seen.Edit.Sum != sum {
			objects, listed[sum] = append(objects, object{sum, name, true}), true
		}
	}
	if len(objects) == 0 {
		return nil, nil
	}
	if err := s.store.MkdirAll(objectsFolder, 0o700); err != nil {
		return nil, err
	}
	names := make([]string, len(objects), len(objects)+2)
	err := files.Each(len(objects), func(i int) error {
		o := objects[i]
		names[i] = objectFile(o.sum)
		if err := s.writeObject(o.sum, o.path, o.edit); err != nil {
			return fmt.Errorf("%q: %w", o.path, files.Cause(err))
		}
		return nil
	})
	return append(names, objectsFolder, "."), err
}

func (s *session) writeObject(sum hooks.Sum, hook string, edit bool) (err error) {
	switch present, err := inspect(s.store, objectFile(sum)); {
	case err != nil || present.holds(sum):
		return err
	case present.Kind != Absent:
		if err := s.store.RemoveAll(objectFile(sum)); err != nil {
			return err
		}
	}
	var content io.ReadCloser
	mismatch := errChanged
	if edit {
		content, err = s.view.fs.OpenFile(hook, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
		err, mismatch = raced(err), errRaced
	} else {
		content, err = s.Shipped.Content(hook)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	err = writeChecked(s.store, objectFile(sum), content, files.Attrs{Mode: 0o600}, sum, mismatch)
	if err != nil {
		_ = s.store.Remove(objectFile(sum)) // gives a full disk its space back
	}
	return err
}

// readObject returns fs.ErrNotExist for an object that is missing or torn.
func (s *session) readObject(sum hooks.Sum) ([]byte, error) {
	if s.store == nil {
		return nil, fs.ErrNotExist
	}
	data, err := files.ReadFile(s.store, objectFile(sum), mostText)
	if err == nil && sha256.Sum256(data) != sum || errors.Is(err, files.ErrNotFile) {
		return nil, fs.ErrNotExist
	}
	return data, files.Cause(err)
}
