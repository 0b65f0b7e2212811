package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/spf13/afero"
	"golang.org/x/sys/unix"
)

// root is os.Root, which keeps every name inside the folder. It adds the calls
// that os.Root lacks, and refuses the links that os.Root would follow.
type root struct{ *os.Root }

// Open opens dir, which may itself be a link or a mount point.
func Open(dir string) (FS, error) {
	// The trailing slash makes the kernel refuse a FIFO instead of blocking.
	r, err := os.OpenRoot(strings.TrimSuffix(dir, "/") + "/")
	if err != nil {
		return nil, pathError("open", dir, Cause(err))
	}
	return root{r}, nil
}

func (r root) Name() string { return path.Clean(r.Root.Name()) }

// checkFolders returns ENOTDIR if a link stands in the place of name, or of a folder above it.
func (r root) checkFolders(name string) error {
	if name == "." || name == "/" {
		return nil
	}
	kind, err := r.Type(name)
	if err == nil && !kind.IsDir() {
		return pathError("open", name, unix.ENOTDIR)
	}
	return err
}

func (r root) LstatIfPossible(name string) (fs.FileInfo, bool, error) {
	if err := r.checkFolders(path.Dir(name)); err != nil {
		return nil, true, err
	}
	info, err := r.Lstat(name)
	return info, true, err
}

func (r root) Type(name string) (fs.FileMode, error) {
	info, _, err := r.LstatIfPossible(name)
	if err != nil {
		return 0, err
	}
	return info.Mode().Type(), nil
}

func (r root) ReadlinkIfPossible(name string) (string, error) { return r.Readlink(name) }

func (r root) OpenFile(name string, flag int, perm fs.FileMode) (afero.File, error) {
	if flag&os.O_EXCL != 0 { // That refuses a link at the name itself.
		if err := r.checkFolders(path.Dir(name)); err != nil {
			return nil, err
		}
	} else if flag&(os.O_WRONLY|os.O_RDWR|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW) != 0 {
		if kind, err := r.Type(name); kind == fs.ModeSymlink {
			return nil, pathError("open", name, unix.ELOOP)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	// Without O_NONBLOCK, a FIFO in the file's place would hang us.
	f, err := r.Root.OpenFile(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, perm)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (r root) Open(name string) (afero.File, error) { return r.OpenFile(name, os.O_RDONLY, 0) }

func (r root) Create(name string) (afero.File, error) {
	return r.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
}

func (r root) Folder(name string) (*os.File, error) {
	if err := r.checkFolders(name); err != nil {
		return nil, err
	}
	return r.Root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// withFile calls do with name open for reading.
func (r root) withFile(name string, do func(*os.File) error) error {
	f, err := r.Root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return do(f)
}

func (r root) Sync(name string) error { return r.withFile(name, (*os.File).Sync) }

// Mkdir gives the folder exactly perm, whatever the umask.
func (r root) Mkdir(name string, perm fs.FileMode) error {
	if err := r.checkFolders(path.Dir(name)); err != nil {
		return err
	}
	if err := r.Root.Mkdir(name, perm); err != nil {
		return err
	}
	info, err := r.Lstat(name)
	if err != nil || info.Mode().Perm() == perm {
		return err
	}
	return r.Chmod(name, perm|info.Mode()&fs.ModeSetgid)
}

func (r root) Chmod(name string, mode fs.FileMode) error {
	if kind, err := r.Type(name); err != nil || kind == fs.ModeSymlink {
		return cmp.Or(err, pathError("chmod", name, unix.ELOOP))
	}
	return r.Root.Chmod(name, mode)
}

func (r root) Link(name, newName string) error {
	if err := cmp.Or(r.checkFolders(path.Dir(name)), r.checkFolders(path.Dir(newName))); err != nil {
		return err
	}
	return pathError("link", name, Cause(r.Root.Link(name, newName)))
}

func (r root) Rename(name, newName string) error { return r.Move(name, r, newName, Overwrite) }

func (r root) Move(name string, to FS, toName string, how MoveMode) error {
	source, err := r.Folder(path.Dir(name))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.Folder(path.Dir(toName))
	if err != nil {
		return err
	}
	defer target.Close()
	rename := unix.Renameat // A sandbox may allow this call, and not the newer one.
	if how != Overwrite {
		rename = func(from int, name string, to int, toName string) error {
			return unix.Renameat2(from, name, to, toName, uint(how))
		}
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = rename(int(source.Fd()), path.Base(name), int(target.Fd()), path.Base(toName))
	}
	if how != Overwrite && errors.Is(err, unix.EINVAL) {
		err = errors.ErrUnsupported
	}
	return pathError("rename", name, err)
}

func (r root) CheckRename(name string) error {
	folder, err := r.Folder(path.Dir(name))
	if err != nil {
		return Cause(err)
	}
	defer folder.Close()
	var st unix.Statx_t
	if unix.Statx(int(folder.Fd()), path.Base(name), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &st) != nil {
		return nil // Absent, or an old kernel: the rename itself will tell.
	}
	switch {
	case st.Attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0:
		return ErrImmutable
	case name != "." && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return ErrMountPoint
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		return unix.Faccessat(int(folder.Fd()), path.Base(name), unix.W_OK|unix.X_OK, unix.AT_EACCESS)
	}
	return nil
}
