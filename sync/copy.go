package sync

import (
	"cmp"
	"crypto/sha256"
	"io/fs"

	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// Kind is what stands at a hook's path.
type Kind = transaction.Kind

// The kinds.
const (
	Absent  = transaction.Absent
	File    = transaction.File
	Link    = transaction.Link
	Folder  = transaction.Folder
	Special = transaction.Special
	// Unreadable is a file that is too large, or that cannot be read.
	Unreadable = transaction.Unreadable
	// Blocked means that a link or a file stands where the hook's folder belongs.
	Blocked = transaction.Blocked
)

// Copy is all that counts about one copy of a hook: its Kind, the Sum of a file's
// content or of a link's target, and whether it is Executable. Other mode bits,
// owner, group and extended attributes are never an edit.
type Copy = transaction.Copy

func fileOf(content []byte, executable bool) Copy {
	return Copy{Kind: File, Sum: sha256.Sum256(content), Executable: executable}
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
