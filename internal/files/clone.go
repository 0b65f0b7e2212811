package files

import (
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Clone copies a file, a link or a whole folder, with the files' attributes,
// and returns the names to Flush. FIFOs, sockets and devices hold no content,
// and are left out.
func Clone(from FS, name string, to FS, toName string) (written []string, err error) {
	kind, err := from.Type(name)
	switch {
	case err != nil:
		return nil, err
	case kind.IsRegular():
		return []string{toName}, cloneFile(from, name, to, toName)
	case kind == fs.ModeSymlink:
		target, err := from.ReadlinkIfPossible(name)
		if err != nil {
			return nil, err
		}
		return nil, to.Symlink(target, toName)
	case !kind.IsDir():
		return nil, nil
	}
	info, err := from.Stat(name)
	if err != nil {
		return nil, err
	}
	if err := to.Mkdir(toName, info.Mode().Perm()|0o700); err != nil {
		return nil, err
	}
	children, err := Names(from, name)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		below, err := Clone(from, path.Join(name, child), to, path.Join(toName, child))
		if err != nil {
			return nil, err
		}
		written = append(written, below...)
	}
	return append(written, toName), nil
}

func cloneFile(from FS, name string, to FS, toName string) error {
	attrs, err := ReadAttrs(from, name)
	if err != nil {
		return err
	}
	f, err := from.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return Write(to, toName, f, attrs)
}
