package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"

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
	size, err := checkInput(fsys, name, 0, limit)
	if err != nil {
		return nil, err
	}
	f, err := fsys.OpenFile(name, inputFlags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAtMost(f, size, limit)
}

// ReadPath is ReadFile for a file on the machine, which may lie in /proc. Use it in
// place of os.ReadFile, which waits for ever on a FIFO and reads a device without end.
func ReadPath(name string, limit int64) ([]byte, error) {
	return ReadFile(afero.NewOsFs(), name, limit)
}

// ReadPipe reads a pipe, such as a shell's <(command), until ctx ends. A FIFO
// that no program writes to is an error at once.
func ReadPipe(ctx context.Context, name string, limit int64) ([]byte, error) {
	f, err := openInput(name, fs.ModeNamedPipe)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	stop := context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })
	defer stop()
	data, err := readAtMost(f, 0, limit)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errors.New("it is a pipe, and the program that writes to it did not finish in time")
	case err == nil && len(data) == 0:
		return nil, errors.New("it is a pipe (FIFO) that no program writes to")
	}
	return data, err
}

// inputFlags cover a FIFO or a terminal that takes a file's place after checkInput.
const inputFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// checkInput comes before a file is opened, because merely opening a device can have an effect.
func checkInput(fsys afero.Fs, name string, want fs.FileMode, limit int64) (size int64, err error) {
	info, err := fsys.Stat(name)
	switch {
	case err != nil:
		return 0, err
	case info.Mode().Type() != want:
		return 0, ErrNotFile
	case info.Size() > limit:
		return 0, TooLargeError(limit)
	}
	return info.Size(), nil
}

func openInput(name string, want fs.FileMode) (*os.File, error) {
	if _, err := checkInput(afero.NewOsFs(), name, want, math.MaxInt64); err != nil {
		return nil, err
	}
	return os.OpenFile(name, inputFlags, 0)
}

// readAtMost takes the expected size as a hint, since a file in /proc claims to be empty.
func readAtMost(from io.Reader, size, limit int64) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	n, err := data.ReadFrom(io.LimitReader(from, limit+1))
	if n > limit {
		return nil, TooLargeError(limit)
	}
	return data.Bytes(), err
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
