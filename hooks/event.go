package hooks

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// Skip is the reason why an entry of an event folder is not run.
type Skip string

// The reasons. The zero value means that the entry runs.
const (
	Hidden        Skip = "its name starts with a dot"
	Leftover      Skip = "an editor or package manager left it"
	BrokenLink    Skip = "it is a link that leads nowhere"
	NotAFile      Skip = "it is not a file"
	NotExecutable Skip = "its owner may not execute it"
	WorldWritable Skip = "anyone may write to it"
	Replaceable   Skip = "anyone may replace it, through a world-writable folder above it"
	SwitchedOff   Skip = "its name says that it is switched off"
)

// Entry is something in an event folder.
type Entry struct {
	Path string // such as "reconcile.d/10-x"
	Skip Skip
}

// eventFolder returns "EVENT.d", or an error if event cannot name one.
func eventFolder(event string) (string, error) {
	if event == "" || event[0] == '.' || len(event) > 200 || strings.ContainsAny(event, "/\x00") {
		return "", hint.With(hint.Mark(ErrBadName, fmt.Errorf("%q is not an event's name", event)),
			`name the event as in "reconcile" for the folder reconcile.d`)
	}
	return event + ".d", nil
}

// List returns the entries of an event's folder below the hooks folder dir, in
// the order in which they run. An event with no folder has none.
func List(dir, event string) ([]Entry, error) {
	folder, err := eventFolder(event)
	if err != nil {
		return nil, err
	}
	// The trailing slash makes the kernel refuse a FIFO instead of blocking.
	names, err := files.Names(afero.NewOsFs(), filepath.Join(dir, folder)+"/")
	if err != nil {
		return nil, fmt.Errorf("cannot list %q: %w", filepath.Join(dir, folder), files.Cause(err))
	}
	entries := make([]Entry, len(names))
	for i, name := range names {
		entries[i] = Entry{Path: folder + "/" + name, Skip: skipFile(filepath.Join(dir, folder, name))}
	}
	return entries, nil
}

func skipFile(file string) Skip {
	info, err := os.Stat(file)
	if err != nil {
		return BrokenLink
	}
	skip := SkipFor(file, info.Mode())
	if skip == "" && files.UnsafeFolder(files.Absolute(file)) != "" {
		return Replaceable
	}
	return skip
}

// SkipFor says whether a hook with this name and mode would be skipped. List
// also looks at the folders above the hook.
func SkipFor(name string, mode fs.FileMode) Skip {
	name = path.Base(name)
	switch {
	case name[0] == '.':
		return Hidden
	case isLeftover(name):
		return Leftover
	case isSwitchedOff(name):
		return SwitchedOff
	case !mode.IsRegular():
		return NotAFile
	case mode&0o100 == 0:
		return NotExecutable
	case mode&0o002 != 0:
		return WorldWritable
	}
	return ""
}

// isSwitchedOff goes by the extension alone, since "10-swap-off" is a fine name for a hook.
func isSwitchedOff(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".disabled", ".disable", ".off", ".inactive", ".deactivated", ".skip", ".ignore", ".noexec":
		return true
	}
	return false
}

func isLeftover(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".swp", ".swo", ".bak", ".backup", ".orig", ".rej", ".old", ".save", ".tmp":
		return true
	}
	return strings.HasSuffix(name, "~") || name[0] == '#' && strings.HasSuffix(name, "#") || isPackageLeftover(name)
}

// isPackageLeftover reports whether a package manager gives such a name to a file of its own.
func isPackageLeftover(name string) bool {
	// rpm unpacks each file as NAME;HEX, and never removes one that a kill left there:
	// https://github.com/rpm-software-management/rpm/issues/4160
	if i := strings.LastIndexByte(name, ';'); i >= 0 {
		if id, err := hex.DecodeString(name[i+1:]); err == nil && len(id) == 4 {
			return true
		}
	}
	switch ext := strings.ToLower(path.Ext(name)); ext {
	case ".rpmnew", ".rpmsave", ".rpmorig", ".pacnew", ".pacsave", ".pacorig", ".apk-new":
		return true
	default:
		return strings.HasPrefix(ext, ".dpkg-") || strings.HasPrefix(ext, ".ucf-")
	}
}
