package files

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Probed is what stands at a name.
type Probed struct {
	// Mode has the type and the permissions.
	Mode fs.FileMode
	// Sum is of a regular file's content, or of a link's target.
	Sum [sha256.Size]byte
	// Modified is the mtime, in nanoseconds since 1970.
	Modified int64
	Err      error
}

// Probe calls fsys.Probe for each name.
func Probe(fsys FS, names []string, limit int64) []Probed {
	found := make([]Probed, len(names))
	for i, name := range names {
		found[i] = fsys.Probe(name, limit)
	}
	return found
}

func (r root) Probe(name string, limit int64) Probed {
	info, _, err := r.LstatIfPossible(name)
	if err != nil {
		return Probed{Err: Cause(err)}
	}
	found := describe(info)
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		var target string
		target, err = r.Readlink(name)
		found.Sum = sha256.Sum256([]byte(target))
	case 0:
		err = r.withFile(name, func(f *os.File) error {
			found = ProbeOpen(f, limit)
			return found.Err
		})
	}
	found.Err = Cause(err)
	return found
}

// ProbeOpen describes an open file, and hashes it if it is regular and has at most limit bytes.
func ProbeOpen(f fs.File, limit int64) Probed {
	info, err := f.Stat()
	if err != nil {
		return Probed{Err: err}
	}
	found := describe(info)
	switch {
	case !info.Mode().IsRegular():
	case info.Size() > limit:
		found.Err = TooLargeError(limit)
	default:
		hash := sha256.New()
		_, found.Err = io.Copy(hash, io.LimitReader(f, info.Size()))
		hash.Sum(found.Sum[:0])
	}
	return found
}

func describe(info fs.FileInfo) Probed {
	return Probed{Mode: info.Mode() & (fs.ModeType | fs.ModePerm), Modified: info.ModTime().UnixNano()}
}

// ClosedFile is the result of ProbeClosed.
type ClosedFile struct {
	Probed
	// Closed is set if the kernel vouches that no program had the file open for writing.
	Closed bool
}

// ProbeClosed is Probe for one path on the machine, and follows links. No program
// can write to the file meanwhile. If one has it open for writing, the error is
// ErrOpenForWriting.
func ProbeClosed(file string, limit int64) ClosedFile {
	info, err := os.Stat(file)
	if err != nil {
		return ClosedFile{Probed: Probed{Err: err}}
	}
	found := ClosedFile{Probed: describe(info)}
	if !info.Mode().IsRegular() {
		return found
	}
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		found.Err = err
		return found
	}
	defer f.Close()
	release, err := Lease(f)
	defer release()
	if errors.Is(err, ErrOpenForWriting) {
		found.Err = err
		return found
	}
	return ClosedFile{ProbeOpen(f, limit), err == nil}
}
