package files

import (
	"crypto/sha256"
	"hash"
	"io/fs"
	"path"
	"runtime"

	"golang.org/x/sync/errgroup"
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

// Probe hashes many files of at most limit bytes, following no link and opening
// nothing but regular files. System calls are most of a sync's time, so it
// makes four for each file, where os.Root would make a dozen.
func Probe(fsys FS, names []string, limit int64) []Probed {
	found := make([]Probed, len(names))
	const batch = 64
	if len(names) <= batch {
		probeBatch(fsys, names, found, limit)
		return found
	}
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for start := 0; start < len(names); start += batch {
		end := min(start+batch, len(names))
		group.Go(func() error {
			probeBatch(fsys, names[start:end], found[start:end], limit)
			return nil
		})
	}
	_ = group.Wait()
	return found
}

// probeBatch opens a folder once for all the neighbouring names in it.
func probeBatch(fsys FS, names []string, found []Probed, limit int64) {
	p := prober{limit: limit, hash: sha256.New()}
	p.buffer, _ = buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(p.buffer)
	for i := 0; i < len(names); {
		parent := path.Dir(names[i])
		folder, err := fsys.Folder(parent)
		for ; i < len(names) && path.Dir(names[i]) == parent; i++ {
			found[i].Err = Cause(err)
			if err == nil {
				found[i].Err = p.probe(int(folder.Fd()), path.Base(names[i]), &found[i])
			}
		}
		_ = folder.Close()
	}
}

type prober struct {
	limit  int64
	hash   hash.Hash
	buffer *[32 << 10]byte
}

func (p prober) probe(folder int, name string, into *Probed) error {
	var st unix.Stat_t
	if err := uninterrupted(func() error { return unix.Fstatat(folder, name, &st, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return err
	}
	into.Mode, into.Modified = typeOf(&st)|fs.FileMode(st.Mode).Perm(), st.Mtim.Nano()
	switch {
	case into.Mode.Type() == fs.ModeSymlink:
		n, err := unix.Readlinkat(folder, name, p.buffer[:])
		into.Sum = sha256.Sum256(p.buffer[:max(n, 0)])
		return err
	case !into.Mode.IsRegular():
		return nil
	case st.Size > p.limit:
		return TooLargeError(p.limit)
	}
	var fd int
	if err := uninterrupted(func() (err error) {
		fd, err = unix.Openat(folder, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		return err
	}); err != nil {
		return err
	}
	defer unix.Close(fd)
	p.hash.Reset()
	for total := int64(0); total <= p.limit; {
		var n int
		if err := uninterrupted(func() (err error) {
			n, err = unix.Read(fd, p.buffer[:])
			return err
		}); err != nil {
			return err
		}
		p.hash.Write(p.buffer[:n])
		total += int64(n)
		// A short read that ends at the file's size is the end: no need to ask again.
		if n == 0 || n < len(p.buffer) && total == st.Size {
			p.hash.Sum(into.Sum[:0])
			return nil
		}
	}
	return TooLargeError(p.limit)
}

func typeOf(st *unix.Stat_t) fs.FileMode {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return 0
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFLNK:
		return fs.ModeSymlink
	}
	return fs.ModeIrregular
}
