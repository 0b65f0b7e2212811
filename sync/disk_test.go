package sync

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	stdsync "sync"
	"syscall"

	"github.com/spf13/afero"
	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
)

// disk sits between a sync and real folders. It can fail any call, and it
// remembers what has not been flushed, so that a power cut can lose it.
type disk struct {
	t     tb
	stash string // holds what was removed, until that is durable
	// fail is asked before each call. A kill is a failure of every later call.
	fail func(call int, op string, writes bool) error
	// changed is called after each change of a folder's entries.
	changed func()
	// Like NFS, like a state folder on another filesystem, and like one with no leases.
	noExchange, twoFilesystems, noLeases bool

	mu      stdsync.Mutex
	calls   int
	stashed int
	pending []*entryChange
	dirty   map[uint64]*os.File // by inode
	handles []*os.File
}

// entry is a name in a folder, wherever that folder moves. No name stands for
// all of them: the removal of a folder rests on its being empty.
type entry struct {
	folder *os.File
	inode  uint64
	name   string
}

func (e entry) fd() int { return int(e.folder.Fd()) }

type entryChange struct {
	entries []entry
	undo    func() error
}

func (c *entryChange) sharesName(o *entryChange) bool {
	return slices.ContainsFunc(c.entries, func(a entry) bool {
		return slices.ContainsFunc(o.entries, func(b entry) bool { return a.inode == b.inode && (a.name == b.name || a.name == "" || b.name == "") })
	})
}

func (n *node) newDisk() *disk {
	stash, err := os.MkdirTemp(n.dir, "stash")
	must(n.t, err)
	return &disk{t: n.t, stash: stash, dirty: map[uint64]*os.File{}}
}

// on returns the node's options, going through the disk.
func (d *disk) on(n *node) Options {
	o := n.Options
	o.open = func(dir string) (files.FS, error) {
		if err := d.call("open", false); err != nil {
			return nil, err
		}
		fsys, err := files.Open(dir)
		if err != nil {
			return nil, err
		}
		return &diskFS{fsys, d}, nil
	}
	return o
}

var errKilled = errors.New("killed")

// killAtWrite kills at the k-th call that writes, and reports whether that came.
func (d *disk) killAtWrite(k int) (came func() bool) {
	writes := 0
	d.fail = func(_ int, _ string, isWrite bool) error {
		if isWrite {
			writes++
		}
		if writes > k {
			return errKilled
		}
		return nil
	}
	return func() bool { return writes > k }
}

func (d *disk) call(op string, writes bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.calls++; d.fail == nil {
		return nil
	}
	if err := d.fail(d.calls-1, op, writes); err != nil {
		return &fs.PathError{Op: op, Path: "injected", Err: err}
	}
	return nil
}

func (d *disk) remember(undo func() error, entries ...entry) {
	d.mu.Lock()
	d.pending = append(d.pending, &entryChange{entries, undo})
	d.mu.Unlock()
	if d.changed != nil {
		d.changed()
	}
}

// persist drops the chosen changes from the pending ones, with the earlier
// changes of the same names, on which they rest.
func (d *disk) persist(chosen func(*entryChange) bool) {
	var durable []*entryChange
	for _, c := range slices.Backward(d.pending) {
		if chosen(c) || slices.ContainsFunc(durable, c.sharesName) {
			durable = append(durable, c)
		}
	}
	d.pending = slices.DeleteFunc(d.pending, func(c *entryChange) bool { return slices.Contains(durable, c) })
}

// cutPower empties the files that were not flushed. Of the changes to folders
// that were not, each has the given chance to survive.
func (d *disk) cutPower(chance float64, random *rand.Rand) {
	d.persist(func(*entryChange) bool { return random.Float64() < chance })
	for _, c := range slices.Backward(d.pending) {
		must(d.t, c.undo())
	}
	for _, f := range d.dirty {
		must(d.t, os.Truncate(fmt.Sprint("/proc/self/fd/", f.Fd()), 0))
	}
	d.pending, d.dirty = nil, map[uint64]*os.File{}
}

func (d *disk) close() {
	for _, f := range d.handles {
		_ = f.Close()
	}
	must(d.t, os.RemoveAll(d.stash))
}

func (d *disk) keepOpen(f *os.File) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handles = append(d.handles, f)
	var st unix.Stat_t
	must(d.t, unix.Fstat(int(f.Fd()), &st))
	return st.Ino
}

func (d *disk) stashName() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stashed++
	return filepath.Join(d.stash, strconv.Itoa(d.stashed))
}

type diskFS struct {
	files.FS
	d *disk
}

func (f *diskFS) entry(name string) (entry, error) {
	folder, err := f.Folder(path.Dir(name))
	if err != nil {
		return entry{}, err
	}
	return entry{folder, f.d.keepOpen(folder), path.Base(name)}, nil
}

// create makes a name that a power cut may take away, with all that is below it.
func (f *diskFS) create(op, name string, do func() error) error {
	if err := f.d.call(op, true); err != nil {
		return err
	}
	e, err := f.entry(name)
	if err == nil {
		err = do()
	}
	if err == nil {
		lost := f.d.stashName()
		f.d.remember(func() error { return unix.Renameat(e.fd(), e.name, unix.AT_FDCWD, lost) }, e)
	}
	return err
}

func (f *diskFS) OpenFile(name string, flag int, perm fs.FileMode) (file afero.File, err error) {
	open := func() (err error) {
		file, err = f.FS.OpenFile(name, flag, perm)
		return err
	}
	if flag&os.O_CREATE == 0 {
		if err = f.d.call("open", false); err == nil {
			err = open()
		}
	} else if err = f.create("create", name, open); err == nil {
		// It is opened for reading, or the sync would take the disk for a writer.
		again, err := os.Open(filepath.Join(f.Name(), name))
		must(f.d.t, err)
		inode := f.d.keepOpen(again)
		f.d.mu.Lock()
		f.d.dirty[inode] = again
		f.d.mu.Unlock()
	}
	if err != nil {
		return nil, err
	}
	return &diskFile{file.(*os.File), f.d}, nil
}

func (f *diskFS) Open(name string) (afero.File, error) { return f.OpenFile(name, os.O_RDONLY, 0) }

func (f *diskFS) Mkdir(name string, perm fs.FileMode) error {
	return f.create("mkdir", name, func() error { return f.FS.Mkdir(name, perm) })
}

func (f *diskFS) MkdirAll(name string, perm fs.FileMode) error {
	if err := f.Mkdir(name, perm); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (f *diskFS) Symlink(target, name string) error {
	return f.create("symlink", name, func() error { return f.FS.Symlink(target, name) })
}

func (f *diskFS) Link(name, newName string) error {
	return f.create("link", newName, func() error { return f.FS.Link(name, newName) })
}

func (f *diskFS) Remove(name string) error {
	if err := f.d.call("remove", true); err != nil {
		return err
	}
	if children, _ := files.Names(f.FS, name); len(children) > 0 {
		return syscall.ENOTEMPTY
	}
	e, err := f.entry(name)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstatat(e.fd(), e.name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	stashed := f.d.stashName()
	if err := unix.Renameat(e.fd(), e.name, unix.AT_FDCWD, stashed); err != nil {
		return err
	}
	f.d.remember(func() error { return unix.Renameat(unix.AT_FDCWD, stashed, e.fd(), e.name) }, e, entry{inode: st.Ino})
	return nil
}

func (f *diskFS) RemoveAll(name string) error {
	kind, err := f.Type(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if kind.IsDir() {
		children, err := files.Names(f, name)
		if err != nil {
			return err
		}
		for _, child := range children {
			if err := f.RemoveAll(path.Join(name, child)); err != nil {
				return err
			}
		}
	}
	return f.Remove(name)
}

func (f *diskFS) Rename(name, newName string) error {
	return f.Move(name, f, newName, files.Overwrite)
}

func (f *diskFS) Move(name string, to files.FS, toName string, how files.MoveMode) error {
	switch {
	case f.d.twoFilesystems && to != files.FS(f):
		return syscall.EXDEV
	case f.d.noExchange && how != files.Overwrite:
		return errors.ErrUnsupported
	}
	if err := f.d.call("rename", true); err != nil {
		return err
	}
	a, errA := f.entry(name)
	b, errB := to.(*diskFS).entry(toName)
	if errA != nil || errB != nil {
		return errors.Join(errA, errB)
	}
	stashed := f.d.stashName()
	overwrites := how == files.Overwrite && unix.Linkat(b.fd(), b.name, unix.AT_FDCWD, stashed, 0) == nil
	if err := f.FS.Move(name, to.(*diskFS).FS, toName, how); err != nil {
		return err
	}
	f.d.remember(func() error {
		err := unix.Renameat2(b.fd(), b.name, a.fd(), a.name, uint(how))
		if err == nil && overwrites {
			err = unix.Renameat(unix.AT_FDCWD, stashed, b.fd(), b.name)
		}
		return err
	}, a, b)
	return nil
}

func (f *diskFS) Sync(name string) error {
	if err := f.d.call("fsync", true); err != nil {
		return err
	}
	return f.d.makeDurable(filepath.Join(f.Name(), name))
}

func (d *disk) makeAllDurable(dir string) error {
	return filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, d.makeDurable(name))
	})
}

func (d *disk) makeDurable(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var st unix.Stat_t
	if err := unix.Lstat(name, &st); err != nil {
		return err
	}
	delete(d.dirty, st.Ino)
	d.persist(func(c *entryChange) bool {
		return slices.ContainsFunc(c.entries, func(e entry) bool { return e.inode == st.Ino })
	})
	return nil
}

func (f *diskFS) ProbeIn(folder string, names []string, limit int64) []files.Probed {
	if err := f.d.call("open", false); err != nil {
		return slices.Repeat([]files.Probed{{Err: files.Cause(err)}}, len(names))
	}
	return f.FS.ProbeIn(folder, names, limit)
}

func (f *diskFS) CheckClosed(name string) error {
	if f.d.noLeases {
		return files.ErrNoLease
	}
	return f.FS.CheckClosed(name)
}

func (f *diskFS) Type(name string) (fs.FileMode, error) {
	if err := f.d.call("lstat", false); err != nil {
		return 0, err
	}
	return f.FS.Type(name)
}

func (f *diskFS) Stat(name string) (fs.FileInfo, error) {
	if err := f.d.call("stat", false); err != nil {
		return nil, err
	}
	return f.FS.Stat(name)
}

func (f *diskFS) LstatIfPossible(name string) (fs.FileInfo, bool, error) {
	if err := f.d.call("lstat", false); err != nil {
		return nil, true, err
	}
	return f.FS.LstatIfPossible(name)
}

type diskFile struct {
	*os.File
	d *disk
}

func (f *diskFile) Read(p []byte) (int, error) {
	if err := f.d.call("read", false); err != nil {
		return 0, err
	}
	return f.File.Read(p)
}

// Write gets halfway when it fails.
func (f *diskFile) Write(p []byte) (int, error) {
	if err := f.d.call("write", true); err != nil {
		n, _ := f.File.Write(p[:len(p)/2])
		return n, err
	}
	return f.File.Write(p)
}

func (f *diskFile) Chmod(mode fs.FileMode) error {
	if err := f.d.call("chmod", true); err != nil {
		return err
	}
	return f.File.Chmod(mode)
}
