package hooks

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
)

// scan is what a tree holds on disk: regular files, links to them, and anything else.
type scan struct {
	fsys              afero.Fs
	files, links, odd []string
	// found has the checksum and mode of each of files. By then, files includes the links.
	found []files.Probed
}

// scanTree lists the whole tree before it reads a file, so that a tree over
// a limit is refused quickly.
func scanTree(fsys afero.Fs) (*scan, error) {
	s := &scan{fsys: fsys}
	if err := fs.WalkDir(afero.NewIOFS(noFollow{fsys}), ".", s.add); err != nil {
		return nil, err
	}
	var plain []string
	if confined, ok := fsys.(files.FS); ok {
		slices.Sort(s.files)
		s.found, plain = files.Probe(confined, s.files, MaxSize), s.files
	}
	s.files = append(s.files, s.links...)
	for _, name := range s.files[len(plain):] {
		s.found = append(s.found, hashThroughLinks(fsys, name))
	}
	for i, file := range s.found {
		if file.Err == nil && !file.Mode.IsRegular() {
			file.Err = files.ErrNotFile
		}
		if file.Err != nil {
			return nil, fmt.Errorf("%q: %w", s.files[i], files.Cause(file.Err))
		}
	}
	return s, nil
}

func hashThroughLinks(fsys afero.Fs, name string) files.Probed {
	f, err := fsys.Open(name)
	if err != nil {
		return files.Probed{Err: err}
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return files.Probed{Err: err}
	} else if info.Size() > MaxSize {
		return files.Probed{Err: files.TooLargeError(MaxSize)}
	}
	hash := sha256.New()
	_, err = files.Copy(hash, io.LimitReader(f, MaxSize))
	return files.Probed{Mode: info.Mode(), Sum: Sum(hash.Sum(nil)), Err: err}
}

// noFollow opens folders without following a link. This also spares the stat
// that os.Root would make for each entry.
type noFollow struct{ afero.Fs }

func (n noFollow) Open(name string) (afero.File, error) {
	return n.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
}

// add sorts one entry of the tree into files, links or odd. It is an fs.WalkDirFunc.
func (s *scan) add(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("%q: %w", name, files.Cause(err))
	case name == path.Base(name) && reserved(name):
		if entry.IsDir() {
			return fs.SkipDir
		}
	case strings.Count(name, "/") > maxDepth:
		return errTooDeep(name)
	case entry.IsDir():
	case len(s.files)+len(s.links)+len(s.odd) >= MaxHooks:
		return errTooMany
	case entry.Type().IsRegular():
		s.files = append(s.files, name)
	case entry.Type() == fs.ModeSymlink && s.leadsToFile(name):
		s.links = append(s.links, name)
	default:
		s.odd = append(s.odd, name)
	}
	return nil
}

func (s *scan) leadsToFile(name string) bool {
	info, err := s.fsys.Stat(name)
	return err == nil && info.Mode().IsRegular()
}
