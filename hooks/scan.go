package hooks

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/rootfs"
)

// scan is a tree as it lies on disk.
type scan struct {
	fsys  afero.Fs
	files []scanned
	odd   []string
}

type scanned struct {
	name string
	link bool
	sum  Sum
	mode fs.FileMode
}

// scanTree lists the whole tree before it reads a file, so that a tree past
// a limit is refused quickly.
func scanTree(fsys afero.Fs) (*scan, error) {
	s := &scan{fsys: fsys}
	if err := s.list("."); err != nil {
		return nil, err
	}
	return s, rootfs.Each(len(s.files), func(i int) (err error) {
		file, flag := &s.files[i], syscall.O_NOFOLLOW
		if file.link {
			flag = 0
		}
		if file.sum, file.mode, err = rootfs.Hash(fsys, file.name, flag, MaxSize); err != nil {
			return fmt.Errorf("%q: %w", file.name, rootfs.Cause(err))
		}
		return nil
	})
}

func (s *scan) list(folder string) error {
	f, err := s.fsys.OpenFile(folder, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return fmt.Errorf("%q: %w", folder, rootfs.Cause(err))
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
			return fmt.Errorf("%q: %w", folder, rootfs.Cause(err))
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
	case len(s.files)+len(s.odd) >= MaxHooks:
		return errTooMany
	case kind.IsRegular():
		s.files = append(s.files, scanned{name: name})
	case kind&fs.ModeSymlink != 0 && s.leadsToFile(name):
		s.files = append(s.files, scanned{name: name, link: true})
	default:
		s.odd = append(s.odd, name)
	}
	return nil
}

func (s *scan) leadsToFile(name string) bool {
	info, err := s.fsys.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func (s *scan) hooks() map[string]Hook {
	found := make(map[string]Hook, len(s.files))
	for _, file := range s.files {
		found[file.name] = Hook{Sum: file.sum, Executable: file.mode&0o100 != 0}
	}
	return found
}
