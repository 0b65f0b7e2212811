// Package packagefile reads a deb, an rpm or a snap that is not installed, with the
// tools of the package's own manager. It runs nothing that is in the package.
package packagefile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/program"
)

// Kind is a package's format.
type Kind string

// The kinds.
const (
	Deb  Kind = "deb"
	RPM  Kind = "rpm"
	Snap Kind = "snap"
)

const (
	// timeout is for one call of a tool, which may have to decompress a whole package.
	timeout = 10 * time.Minute
	// maxDescription bounds what a tool says about a package.
	maxDescription = 1 << 20
)

// File is a package's file.
type File struct {
	Path string
	Kind Kind
	Name string
	// Versions are the ways in which the package's own script may spell its version,
	// with the most usual first. A snap has none, because snapd picks its revision.
	Versions []string

	// work is a private folder that the tools may write to.
	work string
}

// Open reads a package's name and version. The caller closes the File, which
// removes all that was unpacked.
func Open(ctx context.Context, path string) (*File, error) {
	f := &File{Path: files.Absolute(path)} // No tool then takes the name for a flag or a URL.
	var err error
	if f.Kind, err = kindOf(f.Path); err != nil {
		return nil, err
	}
	if f.work, err = os.MkdirTemp("", "hook-sync-"); err != nil {
		return nil, hint.With(err, "set $TMPDIR to a folder that you may write to")
	}
	if err := f.describe(ctx); err != nil {
		return nil, errors.Join(f.explain(err), f.Close())
	}
	return f, nil
}

// Close removes what was unpacked.
func (f *File) Close() error { return os.RemoveAll(f.work) }

// kindOf goes by the first bytes, since a downloaded file may have any name.
func kindOf(path string) (Kind, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", files.Cause(err)
	} else if !info.Mode().IsRegular() {
		return "", hint.With(files.ErrNotFile, "name a .deb, .rpm or .snap file; for a folder of hooks, use --defaults")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", files.Cause(err)
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 16))
	if err != nil {
		return "", files.Cause(err)
	}
	for magic, kind := range map[string]Kind{"!<arch>\ndebian": Deb, "\xed\xab\xee\xdb": RPM, "hsqs": Snap} {
		if bytes.HasPrefix(start, []byte(magic)) {
			return kind, nil
		}
	}
	return "", hint.With(errors.New("it is not a deb, an rpm or a snap"), "download the package again")
}

func (f *File) describe(ctx context.Context) error {
	if f.Kind == Snap {
		return f.describeSnap(ctx)
	}
	query := tool("dpkg-deb", "--show", "--showformat", "${Package} ${Version}", f.Path)
	if f.Kind == RPM {
		// rpm expands patterns and macros in a file's name, so it gets a plain one. Even
		// a query of a file opens rpm's database, and creates one if there is none.
		plain := filepath.Join(f.work, "package.rpm")
		if err := os.Symlink(f.Path, plain); err != nil {
			return err
		}
		query = tool("rpm", "--dbpath", f.work, "--query", "--nosignature", "--queryformat", "%{NAME} %{EVR}", "--package", plain)
	}
	out, err := query.Output(ctx, maxDescription)
	name, full, _ := strings.Cut(string(out), " ")
	withoutEpoch := full[strings.IndexByte(full, ':')+1:]
	upstream := withoutEpoch
	if i := strings.LastIndexByte(upstream, '-'); i >= 0 {
		upstream = upstream[:i]
	}
	f.Name, f.Versions = name, []string{full, withoutEpoch, upstream}
	if f.Kind == RPM {
		slices.Reverse(f.Versions)
	}
	return err
}

func (f *File) describeSnap(ctx context.Context) error {
	const description = "meta/snap.yaml"
	if err := f.unsquash(ctx, "description", description); err != nil {
		return err
	}
	var meta struct{ Name string }
	text, err := files.ReadPath(filepath.Join(f.work, "description", description), maxDescription)
	if err == nil {
		err = yaml.Unmarshal(text, &meta)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", description, files.Cause(err))
	}
	f.Name = meta.Name
	return nil
}

func (f *File) unsquash(ctx context.Context, into, name string) error {
	return tool("unsquashfs", "-no-progress", "-no-xattrs", "-dest", filepath.Join(f.work, into), f.Path, name).Run(ctx, io.Discard)
}

// Unpack unpacks one folder of the package, such as "usr/share/x", and returns where
// it is. If the package has no such folder, the error is fs.ErrNotExist.
func (f *File) Unpack(ctx context.Context, folder string) (string, error) {
	const into = "files"
	var err error
	if f.Kind == Snap {
		err = f.unsquash(ctx, into, folder)
	} else {
		err = f.untar(ctx, filepath.Join(f.work, into), folder)
	}
	if err != nil {
		return "", f.explain(err)
	}
	// A link could lead to the files that are installed, and not to the package's.
	dir := filepath.Join(f.work, into, folder)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || !files.Within(files.Resolve(dir), files.Resolve(f.work)) {
		return "", fs.ErrNotExist
	}
	return dir, nil
}

func tool(name string, args ...string) program.Program {
	return program.Program{Name: name, Args: args, Timeout: timeout}
}

func (f *File) explain(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return hint.With(err, "install the package %s", map[Kind]string{Deb: "dpkg", RPM: "rpm", Snap: "squashfs-tools"}[f.Kind])
	}
	return hint.With(err, "check that the download is complete, and that there is room in %s", os.TempDir())
}
