package files

import (
	"errors"
	"math"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// The answers of Lease.
var (
	ErrOpenForWriting = errors.New("another program is writing it")
	// ErrNoLease means that the kernel cannot tell: the filesystem has no
	// leases, or the file is someone else's and we lack CAP_LEASE.
	ErrNoLease = errors.New("cannot tell whether another program is writing it")
)

// Lease asks the kernel for a read lease (see fcntl(2)), which it grants only
// if no process has the file open for writing. Until release is called, a
// process that opens the file for writing waits, so the caller must be quick.
func Lease(f *os.File) (release func(), err error) { return lease(f.Fd(), unix.F_RDLCK) }

// LeaseAlone is Lease for readers too. No other process may have the file open,
// and any that opens or executes it waits.
func LeaseAlone(f *os.File) (release func(), err error) { return lease(f.Fd(), unix.F_WRLCK) }

func lease(fd uintptr, kind int) (release func(), err error) {
	// The kernel tells of a waiting process with SIGIO, which Go ignores.
	switch _, err := unix.FcntlInt(fd, unix.F_SETLEASE, kind); {
	case errors.Is(err, unix.EAGAIN):
		return func() {}, ErrOpenForWriting
	case err != nil:
		return func() {}, ErrNoLease
	}
	// Closing the file is not enough: a child that we are starting may share it.
	return func() { _, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) }, nil
}

// IsWriteLocked reports whether another process has a write lock on a file (see
// fcntl(2)). It takes no lock itself, so it cannot make that process fail.
func IsWriteLocked(name string) bool {
	f, err := openInput(name, 0, math.MaxInt64)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// CheckClosed returns nil if no process has a file at or below name open for
// writing. Otherwise it returns ErrOpenForWriting, ErrNoLease or the error of a
// read, or several of them. It follows no link.
func CheckClosed(fsys FS, name string) error {
	folder, err := fsys.Folder(path.Dir(name))
	if Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer folder.Close()
	return checkClosedIn(int(folder.Fd()), path.Base(name))
}

func checkClosedIn(folder int, name string) error {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstatat(folder, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	if Absent(err) {
		return nil
	} else if kind := typeOf(&st); err != nil || !kind.IsRegular() && !kind.IsDir() {
		return err
	}
	fd, err := unix.Openat(folder, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return ErrNoLease
	}
	if typeOf(&st).IsRegular() {
		defer unix.Close(fd)
		release, err := lease(uintptr(fd), unix.F_RDLCK)
		release()
		return err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	children, err := dir.Readdirnames(-1)
	for _, child := range children {
		if childErr := checkClosedIn(fd, child); childErr != nil && !errors.Is(err, childErr) {
			err = errors.Join(err, childErr)
		}
	}
	return err
}
