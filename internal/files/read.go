package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/spf13/afero"
)

// ErrNotFile is the answer of ReadFile for a folder, FIFO, socket or device.
var ErrNotFile = errors.New("it is not a regular file")

// ErrLimit is in every error about input that is over a limit.
var ErrLimit = errors.New("it is over a limit")

// TooLargeError is a limit, in bytes, that a file is over.
type TooLargeError int64

func (TooLargeError) Unwrap() error { return ErrLimit }

func (e TooLargeError) Error() string {
	return fmt.Sprintf("it is larger than the limit of %d MiB", e>>20)
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyAll is io.Copy without a new buffer for each of many small files.
func copyAll(to io.Writer, from io.Reader) error {
	buffer, _ := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, which would allocate their own.
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
	return err
}

// ReadFile returns the content of a regular file of at most limit bytes.
func ReadFile(fsys afero.Fs, name string, limit int64) ([]byte, error) {
	info, err := fsys.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, ErrNotFile
	case info.Size() > limit:
		return nil, TooLargeError(limit)
	}
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return nil, err
	}
	data := make([]byte, min(info.Size(), limit))
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// Names lists a folder in byte order. A missing folder is empty.
func Names(fsys afero.Fs, folder string) ([]string, error) {
	f, err := fsys.Open(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Exists reports whether anything, even a dangling link, has the name.
func Exists(fsys afero.Fs, name string) (bool, error) {
	_, err := Lstat(fsys, name)
	if Absent(err) {
		return false, nil
	}
	return err == nil, err
}

// Lstat describes name without following a final link, where fsys has links.
func Lstat(fsys afero.Fs, name string) (fs.FileInfo, error) {
	if l, ok := fsys.(afero.Lstater); ok {
		info, _, err := l.LstatIfPossible(name)
		return info, err
	}
	return fsys.Stat(name)
}

// Walk calls visit for each regular file at or below name, until one call fails.
func Walk(fsys FS, name string, visit func(name string) error) error {
	kind, err := fsys.Type(name)
	switch {
	case Absent(err):
		return nil
	case err != nil:
		return err
	case kind.IsRegular():
		return visit(name)
	case !kind.IsDir():
		return nil
	}
	children, err := Names(fsys, name)
	for _, child := range children {
		if err == nil {
			err = Walk(fsys, path.Join(name, child), visit)
		}
	}
	return err
}
