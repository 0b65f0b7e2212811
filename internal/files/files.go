// Package files is an afero.Fs confined to one folder, with the Linux calls
// that a crash-safe update needs.
//
// Reads follow links that stay inside the folder, as os.Root does. Creating,
// writing, moving and opening with O_NOFOLLOW refuse a link in any part of a name.
package files

import (
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/afero"
	"golang.org/x/sys/unix"
)

// FS is a confined folder. Names are relative and use slashes.
type FS interface {
	afero.Fs
	afero.Lstater
	afero.LinkReader

	// Type returns the type bits of name, following no link at all.
	Type(name string) (fs.FileMode, error)
	// Symlink creates name as a link to target.
	Symlink(target, name string) error
	// Link gives the file at name a second name.
	Link(name, newName string) error
	// Move renames name to toName, which may be in another FS.
	Move(name string, to FS, toName string, how MoveMode) error
	// Sync is fsync(2).
	Sync(name string) error
	// ProbeIn is Probe for names that all lie directly in folder.
	ProbeIn(folder string, names []string, limit int64) []Probed
	// CheckClosed returns nil if no process has a regular file open for writing,
	// and otherwise ErrOpenForWriting or ErrNoLease.
	CheckClosed(name string) error
	// CheckRename says why name cannot be renamed, or for a folder why its
	// entries cannot be. It returns nil if nothing is known to stand in the way.
	CheckRename(name string) error
	// Folder opens a folder without following links.
	Folder(name string) (*os.File, error)
	Close() error
}

// MoveMode says what a move does about a name that is taken.
type MoveMode uint

// The modes of Move. Some filesystems, NFS among them, have only Overwrite;
// they answer the others with errors.ErrUnsupported.
const (
	Overwrite MoveMode = 0
	NoReplace MoveMode = unix.RENAME_NOREPLACE
	Exchange  MoveMode = unix.RENAME_EXCHANGE
)

// The answers of CheckRename, besides the errors of access(2).
var (
	ErrImmutable  = errors.New("it is immutable or append-only (see lsattr)")
	ErrMountPoint = errors.New("it is a mount point")
)

// Opener opens a folder as an FS. Tests wrap Open to inject faults.
type Opener func(dir string) (FS, error)

// Cause strips the operation and path from a filesystem error, for messages
// that name the object themselves.
func Cause(err error) error {
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		return pe.Err
	}
	if le, ok := errors.AsType[*os.LinkError](err); ok {
		return le.Err
	}
	return err
}

// Absent reports whether err means that nothing has the name: it is missing,
// or something that is no folder stands where its parent belongs.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
