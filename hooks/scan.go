package hooks

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
)

// scan is what a tree holds on disk.
type scan struct {
	fsys afero.Fs
	// listed are the hooks that the tree's manifest names.
	listed map[string]Hook
	// files are regular files and links to them, and odd is anything else.
	files, odd []string
	// found has the checksum and mode of each of files.
	found []files.Probed
}

// scanTree lists the whole tree before it reads a file, so that a tree over
// a limit is refused quickly. m is the tree's manifest, or nil.
func scanTree(fsys afero.Fs, m *Manifest) (*scan, error) {
	s := &scan{fsys: fsys}
	if m != nil {
		s.listed = m.Hooks
	}
	if err := fs.WalkDir(afero.NewIOFS(fsys), ".", s.add); err != nil {
		return nil, err
	}
	for _, name := range s.files {
		found := s.probe(name)
		if found.Err == nil && !found.Mode.IsRegular() {
			found.Err = files.ErrNotFile
		}
		if found.Err != nil {
			return nil, fmt.Errorf("%q: %w", name, files.Cause(found.Err))
		}
		s.found = append(s.found, found)
	}
	return s, nil
}

func (s *scan) probe(name string) files.Probed {
	f, err := s.fsys.Open(name)
	if err != nil {
		return files.Probed{Err: err}
	}
	defer f.Close()
	return files.ProbeOpen(f, MaxSize)
}

// add sorts one entry of the tree into files or odd. It is an fs.WalkDirFunc.
func (s *scan) add(name string, entry fs.DirEntry, err error) error {
	_, isListed := s.listed[name]
	switch {
	case err != nil:
		return fmt.Errorf("%q: %w", name, files.Cause(err))
	case name == path.Base(name) && reserved(name), !isListed && isPackageLeftover(path.Base(name)):
		if entry.IsDir() {
			return fs.SkipDir
		}
	case strings.Count(name, "/") > maxDepth:
		return errTooDeep(name)
	case entry.IsDir():
	case len(s.files)+len(s.odd) >= MaxHooks:
		return errTooMany
	case entry.Type().IsRegular(), entry.Type() == fs.ModeSymlink && s.leadsToFile(name):
		s.files = append(s.files, name)
	default:
		s.odd = append(s.odd, name)
	}
	return nil
}

func (s *scan) leadsToFile(name string) bool {
	info, err := s.fsys.Stat(name)
	return err == nil && info.Mode().IsRegular()
}
