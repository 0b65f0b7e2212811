package sync

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// Kind is what stands at a hook's path.
type Kind string

// The kinds.
const (
	Absent  Kind = ""
	File    Kind = "file"
	Link    Kind = "link"
	Folder  Kind = "folder"
	Special Kind = "special file"
	// Unreadable is a file that is too large, or that cannot be read.
	Unreadable Kind = "unreadable file"
	// Blocked means that a link or a file stands where the hook's folder belongs.
	Blocked Kind = "blocked"
)

// Copy is all that counts about one copy of a hook. Other mode bits, owner,
// group and extended attributes are never an edit.
type Copy struct {
	Kind Kind `json:"kind,omitempty"`
	// Sum is of a file's content, or of a link's target.
	Sum        hooks.Sum `json:"sha256,omitzero"`
	Executable bool      `json:"executable,omitempty"`
}

func fileOf(content []byte, executable bool) Copy {
	return Copy{File, sha256.Sum256(content), executable}
}

func (c Copy) holds(sum hooks.Sum) bool { return c.Kind == File && c.Sum == sum }

// inspect follows no link. With an error, it returns an Unreadable copy.
func inspect(fsys files.FS, name string) (Copy, error) {
	return copyOf(files.Probe(fsys, []string{name}, hooks.MaxSize)[0])
}

func copyOf(p files.Probed) (Copy, error) {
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

// withExecute switches the execute bits on wherever mode may read, or all off.
// A mode whose owner's bit is right already stays as it is.
func withExecute(mode fs.FileMode, executable bool) fs.FileMode {
	switch {
	case executable == (mode&0o100 != 0):
		return mode
	case executable:
		return mode | 0o100 | mode&0o044>>2
	}
	return mode &^ 0o111
}
