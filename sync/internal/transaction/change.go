package transaction

import (
	"cmp"
	"path"
	"slices"
	"strconv"

	"github.com/hook-sync/hook-sync/internal/files"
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
