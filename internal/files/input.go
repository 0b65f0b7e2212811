package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// ReadPath returns the content of a regular file on the machine, which may lie
// in /proc. Use it in place of os.ReadFile, which waits for ever on a FIFO and
// reads a device without end.
func ReadPath(name string, limit int64) ([]byte, error) {
	f, err := openInput(name, 0, limit)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAtMost(f, limit)
}

// ReadPipe reads a pipe, such as a shell's <(command), until ctx ends. A FIFO
// that no program writes to is an error at once.
func ReadPipe(ctx context.Context, name string, limit int64) ([]byte, error) {
	f, err := openInput(name, fs.ModeNamedPipe, limit)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	stop := context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })
	defer stop()
	data, err := readAtMost(f, limit)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errors.New("it is a pipe, and the program that writes to it did not finish in time")
	case err == nil && len(data) == 0:
		return nil, errors.New("it is a pipe (FIFO) that no program writes to")
	}
	return data, err
}

// openInput checks the type before it opens the file, because merely opening a
// device can have an effect. O_NONBLOCK covers a FIFO that arrives in between.
func openInput(name string, want fs.FileMode, limit int64) (*os.File, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.Mode().Type() != want {
		return nil, ErrNotFile
	}
	if info.Size() > limit {
		return nil, TooLargeError(limit)
	}
	return os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

func readAtMost(from io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, limit+1))
	if int64(len(data)) > limit {
		return nil, TooLargeError(limit)
	}
	return data, err
}
