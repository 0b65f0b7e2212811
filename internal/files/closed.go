package files

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ClosedFile is the result of ProbeClosed.
type ClosedFile struct {
	Probed
	// Closed is set if the kernel vouches that no program had the file open for writing.
	Closed bool
}

// ProbeClosed is Probe for one path on the machine, and follows links. No program
// can write to the file meanwhile. If one has it open for writing, the error is
// ErrOpenForWriting.
func ProbeClosed(file string, limit int64) (found ClosedFile) {
	info, err := os.Stat(file)
	if err != nil {
		return ClosedFile{Probed: Probed{Err: err}}
	}
	found.Mode, found.Modified = info.Mode()&(os.ModeType|os.ModePerm), info.ModTime().UnixNano()
	if info.Mode().IsRegular() {
		found.Err = found.hash(file, limit)
	}
	return found
}

func (found *ClosedFile) hash(file string, limit int64) error {
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	release, err := Lease(f)
	defer release()
	if errors.Is(err, ErrOpenForWriting) {
		return err
	}
	found.Closed = err == nil
	info, err := f.Stat()
	if err != nil {
		return err
	} else if info.Size() > limit {
		return TooLargeError(limit)
	}
	found.Mode, found.Modified = info.Mode().Perm(), info.ModTime().UnixNano()
	hash := sha256.New()
	_, err = Copy(hash, io.LimitReader(f, info.Size()))
	hash.Sum(found.Sum[:0])
	return err
}
