package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/spf13/afero"
	"golang.org/x/sys/unix"
)

type root struct {
	root *os.Root
	top  *os.File
}

// Open opens dir, which may itself be a link or a mount point.
func Open(dir string) (FS, error) {
	// The trailing slash makes the kernel refuse a FIFO instead of blocking.
	r, err := os.OpenRoot(strings.TrimSuffix(dir, "/") + "/")
	if err != nil {
		return nil, pathError("open", dir, Cause(err))
	}
	top, err := r.Open(".")
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return &root{r, top}, nil
}

// at calls do with a descriptor for name's parent, reached through no link.
func (r *root) at(op, name string, do func(parent int, base string) error) error {
	if name != "." && (name == "" || path.IsAbs(name) || path.Clean(name) != name || name == ".." || strings.HasPrefix(name, "../")) {
		return pathError(op, name, fs.ErrInvalid)
	}
	top := int(r.top.Fd())
	parent, rest := top, name
	defer func() {
		if parent != top {
			_ = unix.Close(parent)
		}
	}()
	for {
		part, below, nested := strings.Cut(rest, "/")
		if !nested {
			return pathError(op, name, uninterrupted(func() error { return do(parent, part) }))
		}
		var next int
		err := uninterrupted(func() (err error) {
			next, err = unix.Openat(parent, part, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			return err
		})
		if err != nil {
			return pathError(op, name, err)
		}
		if parent != top {
			_ = unix.Close(parent)
		}
		parent, rest = next, below
	}
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (r *root) openNoFollow(name string, flag int, perm fs.FileMode) (f *os.File, err error) {
	err = r.at("open", name, func(parent int, base string) error {
		fd, err := unix.Openat(parent, base, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, uint32(perm.Perm()))
		if err == nil {
			f = os.NewFile(uintptr(fd), name)
		}
		return err
	})
	return f, err
}

func (r *root) OpenFile(name string, flag int, perm fs.FileMode) (afero.File, error) {
	open := r.root.OpenFile
	if flag&(os.O_WRONLY|os.O_RDWR|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW) != 0 {
		open = r.openNoFollow
	}
	if flag&os.O_EXCL == 0 {
		flag |= unix.O_NONBLOCK // or a FIFO in the file's place would hang us
	}
	f, err := open(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (r *root) Open(name string) (afero.File, error) { return r.OpenFile(name, os.O_RDONLY, 0) }

func (r *root) Create(name string) (afero.File, error) {
	return r.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
}

func (r *root) Folder(name string) (*os.File, error) {
	return r.openNoFollow(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

func (r *root) withFile(name string, do func(*os.File) error) error {
	f, err := r.openNoFollow(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	return errors.Join(do(f), f.Close())
}

// Mkdir gives the folder exactly perm, whatever the umask.
func (r *root) Mkdir(name string, perm fs.FileMode) error {
	err := r.at("mkdir", name, func(parent int, base string) error {
		return unix.Mkdirat(parent, base, uint32(perm.Perm()))
	})
	if err != nil {
		return err
	}
	return r.withFile(name, func(f *os.File) error {
		info, err := f.Stat()
		if err != nil || info.Mode().Perm() == perm {
			return err
		}
		return f.Chmod(perm | info.Mode()&fs.ModeSetgid)
	})
}

func (r *root) MkdirAll(name string, perm fs.FileMode) error {
	if parent := path.Dir(name); parent != "." && parent != "/" {
		if err := r.MkdirAll(parent, perm); err != nil {
			return err
		}
	}
	if info, err := r.root.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	return r.Mkdir(name, perm)
}

func (r *root) Remove(name string) error {
	return r.at("remove", name, func(parent int, base string) error {
		err := unix.Unlinkat(parent, base, 0)
		if errors.Is(err, unix.EISDIR) {
			err = unix.Unlinkat(parent, base, unix.AT_REMOVEDIR)
		}
		return err
	})
}

func (r *root) RemoveAll(name string) error {
	return r.at("remove", name, func(int, string) error { return Cause(r.root.RemoveAll(name)) })
}

func (r *root) Symlink(target, name string) error {
	return r.at("symlink", name, func(parent int, base string) error { return unix.Symlinkat(target, parent, base) })
}

func (r *root) Link(name, newName string) error {
	return r.at("link", name, func(from int, base string) error {
		return Cause(r.at("link", newName, func(to int, newBase string) error {
			return unix.Linkat(from, base, to, newBase, 0)
		}))
	})
}

func (r *root) Chmod(name string, mode fs.FileMode) error {
	return r.withFile(name, func(f *os.File) error { return f.Chmod(mode) })
}

func (r *root) Chown(name string, uid, gid int) error {
	return r.withFile(name, func(f *os.File) error { return f.Chown(uid, gid) })
}

func (r *root) Chtimes(name string, atime, mtime time.Time) error {
	times := []unix.Timespec{unix.NsecToTimespec(atime.UnixNano()), unix.NsecToTimespec(mtime.UnixNano())}
	return r.at("chtimes", name, func(parent int, base string) error {
		return unix.UtimesNanoAt(parent, base, times, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (r *root) Type(name string) (fs.FileMode, error) {
	var st unix.Stat_t
	err := r.at("lstat", name, func(parent int, base string) error {
		return unix.Fstatat(parent, base, &st, unix.AT_SYMLINK_NOFOLLOW)
	})
	return typeOf(&st), err
}

func (r *root) LstatIfPossible(name string) (fs.FileInfo, bool, error) {
	info, err := r.root.Lstat(name)
	return info, true, err
}

func (r *root) ReadlinkIfPossible(name string) (string, error) { return r.root.Readlink(name) }
func (r *root) Stat(name string) (fs.FileInfo, error)          { return r.root.Stat(name) }
func (r *root) Rename(name, newName string) error              { return r.Move(name, r, newName, Overwrite) }
func (r *root) Name() string                                   { return path.Clean(r.root.Name()) }
func (r *root) Close() error                                   { return errors.Join(r.top.Close(), r.root.Close()) }
