package sync

import (
	"cmp"
	"crypto/sha256"
	"io/fs"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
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

func (c Copy) hasContent(sum hooks.Sum) bool { return c.Kind == File && c.Sum == sum }

func (c Copy) forTransaction() transaction.Copy {
	return transaction.Copy{Kind: transaction.Kind(c.Kind), Sum: c.Sum, Executable: c.Executable}
}

func publicCopy(c transaction.Copy) Copy { return Copy{Kind(c.Kind), c.Sum, c.Executable} }

// copyOf describes a probed file. With an error, it returns an Unreadable copy.
func copyOf(p files.Probed) (Copy, error) {
	c, err := transaction.CopyOf(p)
	return publicCopy(c), err
}

func inspect(fsys files.FS, name string) (Copy, error) {
	c, err := transaction.Inspect(fsys, name)
	return publicCopy(c), err
}

func inspectInstalled(dir *transaction.Dir, name string) (Copy, error) {
	c, err := dir.Inspect(name)
	return publicCopy(c), err
}

// restoredMode is the mode of an edit that comes back: the one that it had, or
// present if that is not known. A disabled hook has no execute bit left.
func restoredMode(had, present fs.FileMode, executable bool) fs.FileMode {
	if !executable {
		return cmp.Or(had, present) &^ 0o111
	}
	return withExecute(cmp.Or(had, present), true)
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
