package transaction

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"syscall"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// Change is what a transaction needs to know of a journal.
type Change struct {
	// Command names the change in messages.
	Command string
	// Entry is the folder of the history that the journal folder becomes.
	Entry string
	// Originals is a name in the hooks folder. The replaced files stay there if
	// they cannot move to the history, and a program may still write to them.
	Originals string
	// Folders are those that the change creates, parents first.
	Folders []string
	// Steps is empty if the hooks folder does not change.
	Steps []Step
	// RolledBack is set for the journal that Journal.Rescue returned. It needs no commit.
	RolledBack bool
}

// Step is the change of one hook. The file moves from From, if that is set.
// Then After replaces Before, if they differ.
type Step struct {
	Path, From    string
	Slot          int
	Before, After Copy
}

// AsideSuffix ends the name of a slot's second file. One that reaches the history
// was caught between two saves, and may be the only copy of an edit.
const AsideSuffix = ".aside"

// SlotName is the name of a step's slot in the hooks folder.
func SlotName(slot int) string { return StagingFolder + "/" + strconv.Itoa(slot) }

func (st Step) slot() string   { return SlotName(st.Slot) }
func (st Step) source() string { return cmp.Or(st.From, st.Path) }

// aside is where a file waits while it moves, on a filesystem that has only plain renames.
func (st Step) aside() string { return st.slot() + AsideSuffix }

func (st Step) moves() bool     { return st.From != "" && st.Before.Kind != Absent }
func (st Step) replaces() bool  { return st.Before != st.After }
func (st Step) removes() bool   { return st.replaces() && st.After.Kind == Absent }
func (st Step) displaces() bool { return st.replaces() && st.Before.Kind != Absent }

// changedFolders lists the folders whose entries the change alters.
func (c Change) changedFolders() []string {
	folders := []string{".", StagingFolder}
	for _, st := range c.Steps {
		folders = append(folders, path.Dir(st.Path), path.Dir(st.source()))
	}
	for _, folder := range c.Folders {
		folders = append(folders, path.Dir(folder))
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// MissingFolders lists the folders that the steps need created, parents first.
func (d *Dir) MissingFolders(steps []Step) ([]string, error) {
	var missing []string
	known := map[string]bool{}
	for _, st := range steps {
		for _, folder := range FoldersAbove(st.Path) {
			if known[folder] || st.After.Kind == Absent || !st.replaces() && !st.moves() {
				continue
			}
			known[folder] = true
			switch kind, err := d.typeOf(folder); {
			case err != nil && !files.Absent(err):
				return nil, err
			case err != nil || !kind.IsDir():
				missing = append(missing, folder)
			}
		}
	}
	return missing, nil
}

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
	return CopyOf(files.Probe(fsys, []string{name}, hookfile.MaxSize)[0])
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
