package hooks

import (
	"crypto/sha256"
	"errors"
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

// scan is a tree as it lies on disk.
type scan struct {
	fsys              afero.Fs
	files, links, odd []string
	// found is what each of files holds, once the links have joined them.
	found []files.Probed
}

// scanTree lists the whole tree before it reads a file, so that a tree past
// a limit is refused quickly.
func scanTree(fsys afero.Fs) (*scan, error) {
	s := &scan{fsys: fsys}
	if err := s.list("."); err != nil {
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

func (s *scan) list(folder string) error {
	f, err := s.fsys.OpenFile(folder, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return fmt.Errorf("%q: %w", folder, files.Cause(err))
	}
	defer f.Close()
	for {
		entries, err := readDir(f)
		for _, entry := range entries {
			if err := s.add(path.Join(folder, entry.Name()), entry.Type()); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) || err == nil && len(entries) == 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("%q: %w", folder, files.Cause(err))
		}
	}
}

// readDir returns the next entries, if it can without a stat for each.
func readDir(f afero.File) ([]fs.DirEntry, error) {
	const batch = 1024
	if d, ok := f.(fs.ReadDirFile); ok {
		return d.ReadDir(batch)
	}
	infos, err := f.Readdir(batch)
	entries := make([]fs.DirEntry, len(infos))
	for i, info := range infos {
		entries[i] = fs.FileInfoToDirEntry(info)
	}
	return entries, err
}

func (s *scan) add(name string, kind fs.FileMode) error {
	depth := strings.Count(name, "/")
	switch {
	case depth == 0 && reserved(name):
	case depth > maxDepth:
		return errTooDeep(name)
	case kind.IsDir():
		return s.list(name)
	case len(s.files)+len(s.links)+len(s.odd) >= MaxHooks:
		return errTooMany
	case kind.IsRegular():
		s.files = append(s.files, name)
	case kind&fs.ModeSymlink != 0 && s.leadsToFile(name):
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
