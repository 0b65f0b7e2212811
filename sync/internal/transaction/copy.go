package transaction

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// Kind is what stands at a name. Package sync exports it, with Copy.
type Kind string

// The kinds. Package sync explains them.
const (
	Absent     Kind = ""
	File       Kind = "file"
	Link       Kind = "link"
	Folder     Kind = "folder"
	Special    Kind = "special file"
	Unreadable Kind = "unreadable file"
	Blocked    Kind = "blocked"
)

// Copy is all that is compared of a file. The zero value means that there is none.
type Copy struct {
	Kind       Kind      `json:"kind,omitempty"`
	Sum        hooks.Sum `json:"sha256,omitzero"`
	Executable bool      `json:"executable,omitempty"`
}

// HasContent reports whether the copy is a regular file with this checksum.
func (c Copy) HasContent(sum hooks.Sum) bool { return c.Kind == File && c.Sum == sum }

// Inspect describes a file, and follows no link. With an error, it returns an
// unreadable copy.
func Inspect(fsys files.FS, name string) (Copy, error) {
	return CopyOf(files.Probe(fsys, []string{name}, hooks.MaxSize)[0])
}

// CopyOf is Inspect for a file that has been probed already.
func CopyOf(p files.Probed) (Copy, error) {
	switch {
	case errors.Is(p.Err, fs.ErrNotExist):
		return Copy{}, nil
	case errors.Is(p.Err, syscall.ENOTDIR):
		return Copy{Kind: Blocked}, nil
	case p.Err != nil:
		return Copy{Kind: Unreadable}, p.Err
	case p.Mode.IsRegular():
		return Copy{File, p.Sum, p.Mode&0o100 != 0}, nil
	case p.Mode.Type() == fs.ModeSymlink:
		return Copy{Kind: Link, Sum: p.Sum}, nil
	case p.Mode.IsDir():
		return Copy{Kind: Folder}, nil
	}
	return Copy{Kind: Special}, nil
}
