package distro

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// MicroK8s's restart hook does nothing while its opt-out file exists. hook-sync places
// that file so as to do the restart itself, and an operator creates it to have no restart.
//
// Ours is known by its text and its modification time. snapd copies a revision's data
// with "cp -a", which keeps both, and the operator's "touch" changes the time.
const optOutText = `hook-sync placed this file, so that the snap's own hook leaves the restart of pods to it.
hook-sync removes it when it stops looking after this snap. If hook-sync is gone, delete it.
To switch the restart off altogether, run "touch" on this file.
`

var optOutTime = time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC)

// IsOurOptOut reports whether hook-sync placed a file, and nobody has touched it since.
func IsOurOptOut(file string) bool {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || !info.ModTime().Equal(optOutTime) {
		return false
	}
	text, _ := files.ReadPath(file, 4096) // What cannot be read is not known to be ours.
	return strings.HasPrefix(string(text), "hook-sync placed")
}

// OptOuts returns the opt-out file's path in each of the snap's revisions, since a revert goes back to one of them.
func (m Machine) OptOuts() (paths []string) {
	parent := filepath.Dir(m.Snap.Data)
	below := strings.TrimPrefix(m.SnapProfile().Hooks.RestartOptOut, m.Snap.Data)
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if e.IsDir() && (snap.IsRevision(e.Name()) || e.Name() == filepath.Base(m.Snap.Data)) {
			paths = append(paths, filepath.Join(parent, e.Name(), below))
		}
	}
	return paths
}

// PlaceOptOuts creates the file in each revision that has none. Each appears whole, and
// replaces nothing. Its temporary name is outside the revisions' folders, because a file
// that vanished there would fail snapd's copy or the snap's "chmod -R".
//
// An earlier revision gets no new folder. snapd may be removing its data, which would then fail.
func (m Machine) PlaceOptOuts() error {
	temporary := filepath.Join(m.Snap.Common, ".hook-sync-opt-out")
	for _, file := range m.OptOuts() {
		if _, err := os.Lstat(file); err == nil {
			continue
		}
		if file != m.SnapProfile().Hooks.RestartOptOut && !files.Present(filepath.Dir(file)) {
			continue
		}
		err := errors.Join(files.ReplaceFile(temporary, []byte(optOutText), 0o644), os.Chtimes(temporary, time.Time{}, optOutTime), os.MkdirAll(filepath.Dir(file), 0o755))
		if err == nil {
			err = os.Link(temporary, file)
		}
		_ = os.Remove(temporary)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("cannot create %q: %w", file, files.Cause(err))
		}
	}
	return nil
}

// SnapsWithOurOptOut names the snaps that have our file in any revision.
func (m Machine) SnapsWithOurOptOut() (instances []string) {
	data := filepath.Join(m.Root, "var/snap")
	found, _ := fs.Glob(os.DirFS(data), "*/*"+strings.TrimPrefix(anySnap.Hooks.RestartOptOut, "$SNAP_DATA"))
	for _, file := range found {
		if instance, _, _ := strings.Cut(file, "/"); IsOurOptOut(filepath.Join(data, file)) {
			instances = append(instances, instance)
		}
	}
	return slices.Compact(instances)
}
