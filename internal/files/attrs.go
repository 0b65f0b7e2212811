package files

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/afero"
	"golang.org/x/sys/unix"
)

// Attrs is what a file has besides its content.
type Attrs struct {
	Mode fs.FileMode
	// NotKept, if set, is told of each extended attribute that the system
	// refuses to copy. Such a refusal never fails a write.
	NotKept func(attribute string, why error)

	owned    bool
	uid, gid int
	extended map[string]attribute
}

// attribute is the value of an extended attribute, or why it cannot be read.
type attribute struct {
	value []byte
	err   error
}

const accessACL = "system.posix_acl_access"

// descriptor is the part of *os.File that afero.File leaves out.
type descriptor interface {
	Fd() uintptr
	Chmod(fs.FileMode) error
	Chown(uid, gid int) error
}

// ReadAttrs returns a file's mode, owner, group and extended attributes.
func ReadAttrs(fsys FS, name string) (Attrs, error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return Attrs{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Attrs{}, err
	}
	st, isStat := info.Sys().(*syscall.Stat_t)
	d, isDescriptor := f.(descriptor)
	if !isStat || !isDescriptor {
		return Attrs{}, pathError("stat", name, errors.ErrUnsupported)
	}
	extended, err := readExtended(int(d.Fd()))
	return Attrs{Mode: info.Mode(), owned: true, uid: int(st.Uid), gid: int(st.Gid), extended: extended},
		pathError("getxattr", name, err)
}

func readExtended(fd int) (map[string]attribute, error) {
	list, err := sized(func(b []byte) (int, error) { return unix.Flistxattr(fd, b) })
	if errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	extended := map[string]attribute{}
	for key := range strings.SplitSeq(string(list), "\x00") {
		// IMA and EVM hold a hash of the old content, and would deny the new.
		if err == nil && key != "" && key != "security.ima" && key != "security.evm" {
			value, readErr := sized(func(b []byte) (int, error) { return unix.Fgetxattr(fd, key, b) })
			extended[key] = attribute{value, readErr}
		}
	}
	return extended, err
}

func sized(get func([]byte) (int, error)) ([]byte, error) {
	n, err := get(nil)
	if err != nil || n == 0 {
		return nil, err
	}
	data := make([]byte, n)
	if n, err = get(data); err != nil {
		return nil, err
	}
	return data[:n], nil
}

// apply sets the mode last, because chown clears setuid and an ACL sets the
// group's bits.
func (a Attrs) apply(f afero.File) error {
	d, ok := f.(descriptor)
	if !ok {
		return pathError("chmod", f.Name(), errors.ErrUnsupported)
	}
	if a.owned {
		if err := d.Chown(a.uid, a.gid); err != nil {
			if !unprivileged(err) {
				return err
			}
			_ = d.Chown(-1, a.gid)
		}
		// A default ACL of the folder is not the file's own.
		_ = unix.Fremovexattr(int(d.Fd()), accessACL)
	}
	for _, key := range slices.Sorted(maps.Keys(a.extended)) {
		err := a.extended[key].err
		if err == nil {
			err = unix.Fsetxattr(int(d.Fd()), key, a.extended[key].value, 0)
		}
		switch {
		case err != nil && !refused(err):
			return fmt.Errorf("set attribute %q: %w", key, err)
		case err != nil && a.NotKept != nil:
			a.NotKept(key, err)
		}
	}
	return d.Chmod(a.Mode)
}

// refused reports whether an attribute cannot be copied however often we try.
// Even root needs CAP_SYS_ADMIN for most of security.*, and a security module
// rejects a label that it does not know.
func refused(err error) bool {
	return slices.ContainsFunc([]error{fs.ErrPermission, errors.ErrUnsupported, unix.EINVAL, unix.ENODATA, unix.ERANGE, unix.E2BIG},
		func(refusal error) bool { return errors.Is(err, refusal) })
}

// unprivileged reports a refusal that only root could get past. A member of
// the hooks' group may replace a hook, but cannot give the new file away.
func unprivileged(err error) bool {
	return errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0
}
