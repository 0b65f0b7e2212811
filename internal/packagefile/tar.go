package packagefile

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/hook-sync/hook-sync/internal/files"
)

// untar has the package's tool turn it into a tar archive, and takes one folder out
// of that. The rest of the package, which may be large, never reaches the disk.
func (f *File) untar(ctx context.Context, into, folder string) error {
	convert := tool("dpkg-deb", "--fsys-tarfile", f.Path)
	if f.Kind == RPM {
		file, err := os.Open(f.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		// Given a name, some versions would write the archive beside the package.
		convert = tool("rpm2archive", "-")
		convert.In = file
	}
	archive, writer := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		writer.CloseWithError(convert.Run(ctx, writer))
	}()
	err := extract(archive, f.Kind == RPM, into, folder)
	if err == nil {
		_, err = io.Copy(io.Discard, archive) // The tool's own error comes last.
	}
	archive.CloseWithError(err)
	<-ended
	return err
}

func extract(archive io.Reader, isCompressed bool, into, folder string) (err error) {
	if isCompressed {
		if archive, err = gzip.NewReader(archive); err != nil {
			return err
		}
	}
	if err := os.Mkdir(into, 0o700); err != nil {
		return err
	}
	// Whatever names and links the package has, nothing is written outside the root.
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	for entries := tar.NewReader(archive); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if name := relative(entry.Name); files.Within(name, folder) {
			if err := extractEntry(root, name, entry, entries); err != nil {
				return fmt.Errorf("%q: %w", name, files.Cause(err))
			}
		}
	}
}

func relative(name string) string { return path.Clean("/" + name)[1:] }

func extractEntry(root *os.Root, name string, entry *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch entry.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(entry.Linkname, name)
	case tar.TypeLink:
		return root.Link(relative(entry.Linkname), name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(entry.FileInfo().Mode().Perm()), file.Close())
	}
	// A sync treats a device or a FIFO as it does a link that leads nowhere.
	return root.Symlink(os.DevNull, name)
}
