package files

import (
	"crypto/sha256"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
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

// Probe describes and hashes files of at most limit bytes. It follows no link, and
// opens nothing but regular files.
func Probe(fsys FS, names []string, limit int64) []Probed {
	// Reading is most of a large sync's time. So neighbours in one folder share the
	// lookup of that folder, and several such groups are read side by side.
	const groupSize = 64
	found := make([]Probed, len(names))
	var groups errgroup.Group
	groups.SetLimit(4)
	for next := 0; next < len(names); {
		first, folder := next, path.Dir(names[next])
		for next < min(first+groupSize, len(names)) && path.Dir(names[next]) == folder {
			next++
		}
		group := names[first:next]
		groups.Go(func() error {
			copy(found[first:], fsys.ProbeIn(folder, group, limit))
			return nil
		})
	}
	_ = groups.Wait()
	return found
}

func (r root) ProbeIn(folder string, names []string, limit int64) (found []Probed) {
	var inside *os.Root
	err := r.checkFolders(folder)
	if err == nil {
		inside, err = r.OpenRoot(folder)
	}
	if err != nil {
		return slices.Repeat([]Probed{{Err: Cause(err)}}, len(names))
	}
	defer inside.Close()
	for _, name := range names {
		found = append(found, root{inside}.probe(path.Base(name), limit))
	}
	return found
}

func (r root) probe(name string, limit int64) Probed {
	info, err := r.Lstat(name)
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
		found.Err = copyAll(hash, io.LimitReader(f, info.Size()))
		hash.Sum(found.Sum[:0])
	}
	return found
}

func describe(info fs.FileInfo) Probed {
	return Probed{Mode: info.Mode() & (fs.ModeType | fs.ModePerm), Modified: info.ModTime().UnixNano()}
}
