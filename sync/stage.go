package sync

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

var errChanged = errors.New("it changed while it was read")

// stage writes the change's new files, and returns the names to flush in the
// hooks folder and in the state folder.
func (s *session) stage(ctx context.Context, c *change) (inHooks, inState []string, err error) {
	if c.Command == Overwriting {
		inState, err = s.saveOverwritten(c)
		return nil, inState, err
	}
	if !c.acts() {
		return nil, nil, nil
	}
	if err := s.view.fs.Mkdir(stagingFolder, 0o700); err != nil {
		return nil, nil, err
	}
	written := make([][]string, len(c.Steps))
	err = files.Each(len(c.Steps), func(i int) (err error) {
		if st := &c.Steps[i]; st.replaces() && !st.removes() {
			if written[i], err = s.stageOne(st); err != nil {
				return fmt.Errorf("%q: %w", st.Path, files.Cause(err))
			}
		}
		return context.Cause(ctx)
	})
	inHooks = []string{".", stagingFolder}
	for _, names := range written {
		inHooks = append(inHooks, names...)
	}
	return inHooks, nil, err
}

func (s *session) stageOne(st *step) (written []string, err error) {
	if st.After.Kind != File {
		return files.Clone(s.store, st.saved, s.view.fs, st.slot())
	}
	attrs := files.Attrs{Mode: s.Shipped.Mode(string(st.Path))}
	switch {
	case st.Before.Kind == File:
		attrs, err = files.ReadAttrs(s.view.fs, string(st.source()))
	case st.saved != "":
		attrs, err = files.ReadAttrs(s.store, st.saved)
	}
	if err != nil {
		return nil, raced(err)
	}
	attrs.Mode = withExecute(attrs.Mode, st.After.Executable)

	var content io.ReadCloser
	mismatch := errRaced
	switch {
	case st.content != nil:
		content = io.NopCloser(bytes.NewReader(st.content))
	case st.saved != "":
		content, err = s.store.OpenFile(st.saved, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	case st.Before.holds(st.After.Sum):
		// Even a change of mode makes a new file: the old one may have hard links.
		content, err = s.view.fs.OpenFile(string(st.source()), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
		err = raced(err)
	default:
		content, err = s.Shipped.Content(string(st.Path))
		mismatch = errChanged
	}
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return []string{st.slot()}, writeChecked(s.view.fs, st.slot(), content, attrs, st.After.Sum, mismatch)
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

// saveOverwritten puts the edits that Watch saved into the new history entry.
func (s *session) saveOverwritten(c *change) ([]string, error) {
	written := []string{path.Join(journalFolder, savedFolder)}
	if err := s.store.Mkdir(written[0], 0o700); err != nil {
		return nil, err
	}
	for _, st := range c.Steps {
		names, err := files.Clone(s.store, objectFile(st.Before.Sum), s.store, st.savedIn(journalFolder))
		if err != nil {
			return nil, err
		}
		written = append(written, names...)
	}
	return written, nil
}

// raced turns the errors of a name that has come or gone into errRaced.
func raced(err error) error {
	if files.Absent(err) || errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ELOOP) {
		return fmt.Errorf("%w: %s", errRaced, err.Error())
	}
	return err
}
