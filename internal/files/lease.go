package files

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// The answers of Lease.
var (
	ErrOpenForWriting = errors.New("another program is writing it")
	// ErrNoLease means that the kernel cannot tell: the filesystem has no
	// leases or is on the network, or the file is someone else's and we lack CAP_LEASE.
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
	case errors.Is(err, unix.EAGAIN) && !leasesNeedAServer(filesystemType(fd)):
		return func() {}, ErrOpenForWriting
	case err != nil:
		return func() {}, ErrNoLease
	}
	// Closing the file is not enough: a child that we are starting may share it.
	return func() { _, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) }, nil
}

// leasesNeedAServer reports whether a type of filesystem refuses a lease whenever
// its server has not delegated the file to us. Its refusal says nothing about writers.
func leasesNeedAServer(filesystem uint32) bool {
	return filesystem == unix.NFS_SUPER_MAGIC || filesystem == unix.CIFS_SUPER_MAGIC || filesystem == unix.SMB2_SUPER_MAGIC
}

// filesystemType is a variable so that a test can do without an NFS server.
var filesystemType = func(fd uintptr) uint32 {
	var mount unix.Statfs_t
	_ = unix.Fstatfs(int(fd), &mount)
	return uint32(mount.Type)
}

// IsWriteLocked reports whether another process has a write lock on a file (see
// fcntl(2)). It takes no lock itself, so it cannot make that process fail.
func IsWriteLocked(name string) bool {
	f, err := openInput(name, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// IsOpenForWriting reports whether a process is known to have a file open for writing. It follows links.
func IsOpenForWriting(name string) bool {
	f, err := openInput(name, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	release, err := Lease(f)
	release()
	return errors.Is(err, ErrOpenForWriting)
}

// CheckClosed returns nil if no process has a file at or below name open for
// writing. Otherwise it returns ErrOpenForWriting, ErrNoLease or the error of a
// read. It follows no link.
func CheckClosed(fsys FS, name string) error { return Walk(fsys, name, fsys.CheckClosed) }

func (r root) CheckClosed(name string) error {
	err := r.withFile(name, func(f *os.File) error {
		release, err := Lease(f)
		release()
		return err
	})
	if err != nil && !errors.Is(err, ErrOpenForWriting) {
		return ErrNoLease
	}
	return err
}
