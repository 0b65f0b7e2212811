package hooks

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// scan is what a tree holds on disk.
type scan struct {
	fsys afero.Fs
	// manifest returns the tree's manifest, or nil.
	manifest func() (*Manifest, error)
	// files are regular files and links to them, and odd is anything else.
	files, odd []string
	// found has the checksum and mode of each of files.
	found []files.Probed
}

// scanTree lists the whole tree before it reads a file, so that a tree over
// a limit is refused quickly.
func scanTree(fsys afero.Fs, manifest func() (*Manifest, error)) (*scan, error) {
	s := &scan{fsys: fsys, manifest: manifest}
	var listing fs.FS = afero.NewIOFS(fsys)
	confined, isOnDisk := fsys.(files.FS)
	if isOnDisk {
		listing = folderOnDisk{listing, fsys.Name()}
	}
	if err := fs.WalkDir(listing, ".", s.add); err != nil {
		return nil, err
	}
	if isOnDisk {
		s.found = files.Probe(confined, s.files, hookfile.MaxSize)
	} else {
		s.found = make([]files.Probed, len(s.files))
	}
	for i, name := range s.files {
		found := &s.found[i]
		if !isOnDisk || found.Mode.Type() == fs.ModeSymlink {
			*found = s.probeThroughLinks(name)
		}
		if found.Err == nil && !found.Mode.IsRegular() {
			found.Err = files.ErrNotFile
		}
		if found.Err != nil {
			return nil, fmt.Errorf("%q: %w", name, files.Cause(found.Err))
		}
	}
	return s, nil
}

// folderOnDisk lists folders without the stat that os.Root makes for each entry.
// Unlike os.DirFS, it takes names that are not UTF-8.
type folderOnDisk struct {
	fs.FS
	dir string
}

func (f folderOnDisk) ReadDir(name string) ([]fs.DirEntry, error) {
	return os.ReadDir(f.dir + "/" + name)
}

func (s *scan) probeThroughLinks(name string) files.Probed {
	f, err := s.fsys.Open(name)
	if err != nil {
		return files.Probed{Err: err}
	}
	defer f.Close()
	return files.ProbeOpen(f, hookfile.MaxSize)
}

// add sorts one entry of the tree into files or odd. It is an fs.WalkDirFunc.
func (s *scan) add(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("%q: %w", name, files.Cause(err))
	case name == path.Base(name) && hookfile.Reserved(name), isPackageLeftover(path.Base(name)) && !s.isListed(name):
		if entry.IsDir() {
			return fs.SkipDir
		}
	case strings.Count(name, "/") > hookfile.MaxDepth:
		return hookfile.TooDeep(name)
	case entry.IsDir():
	case len(s.files)+len(s.odd) >= maxHooks:
		return errTooMany
	case entry.Type().IsRegular(), entry.Type() == fs.ModeSymlink && s.leadsToFile(name):
		s.files = append(s.files, name)
	default:
		s.odd = append(s.odd, name)
	}
	return nil
}

func (s *scan) isListed(name string) (listed bool) {
	if m, _ := s.manifest(); m != nil {
		_, listed = m.Hooks[name]
	}
	return listed
}

func (s *scan) leadsToFile(name string) bool {
	info, err := s.fsys.Stat(name)
	return err == nil && info.Mode().IsRegular()
}
