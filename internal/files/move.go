package files

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// MoveMode says what a move does about a name that is taken.
type MoveMode uint

// The modes of Move. Some filesystems, NFS among them, have only Overwrite;
// they answer the others with errors.ErrUnsupported.
const (
	Overwrite MoveMode = 0
	NoReplace MoveMode = unix.RENAME_NOREPLACE
	Exchange  MoveMode = unix.RENAME_EXCHANGE
)

func (r *root) Move(name string, to FS, toName string, how MoveMode) error {
	folder, err := to.Folder(path.Dir(toName))
	if err != nil {
		return err
	}
	defer folder.Close()
	return r.at("rename", name, func(parent int, base string) error {
		if how == Overwrite {
			return unix.Renameat(parent, base, int(folder.Fd()), path.Base(toName))
		}
		err := unix.Renameat2(parent, base, int(folder.Fd()), path.Base(toName), uint(how))
		if errors.Is(err, unix.EINVAL) {
			return errors.ErrUnsupported
		}
		return err
	})
}

// The answers of CheckRename, besides the errors of access(2).
var (
	ErrImmutable  = errors.New("it is immutable or append-only (see lsattr)")
	ErrMountPoint = errors.New("it is a mount point")
)

func (r *root) CheckRename(name string) error {
	return Cause(r.at("statx", name, func(parent int, base string) error {
		var st unix.Statx_t
		if unix.Statx(parent, base, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &st) != nil {
			return nil //nolint:nilerr // Absent, or an old kernel: the rename itself will tell.
		}
		switch {
		case st.Attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0:
			return ErrImmutable
		case name != "." && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
			return ErrMountPoint
		case st.Mode&unix.S_IFMT == unix.S_IFDIR:
			return unix.Faccessat(parent, base, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
		}
		return nil
	}))
}
