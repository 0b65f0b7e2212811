package transaction

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// Kind is what stands at a name. The values are those of the public sync.Kind.
type Kind string

const (
	absent     Kind = ""
	regular    Kind = "file"
	link       Kind = "link"
	directory  Kind = "folder"
	special    Kind = "special file"
	unreadable Kind = "unreadable file"
	blocked    Kind = "blocked"
)

// Copy is all that is compared of a file. The zero value means that there is none.
type Copy struct {
	Kind       Kind
	Sum        hooks.Sum
	Executable bool
}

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
		return Copy{Kind: blocked}, nil
	case p.Err != nil:
		return Copy{Kind: unreadable}, p.Err
	case p.Mode.IsRegular():
		return Copy{regular, p.Sum, p.Mode&0o100 != 0}, nil
	case p.Mode.Type() == fs.ModeSymlink:
		return Copy{Kind: link, Sum: p.Sum}, nil
	case p.Mode.IsDir():
		return Copy{Kind: directory}, nil
	}
	return Copy{Kind: special}, nil
}
