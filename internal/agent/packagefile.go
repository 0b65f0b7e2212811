package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/packagefile"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

// newSnapRevision stands for the number that snapd has yet to give a snap's file.
const newSnapRevision = "new"

// PreviewUpgrade is the dry run of the refresh that would follow if the package in
// a file were installed.
func PreviewUpgrade(ctx context.Context, o Options, path string) (*Report, error) {
	file, err := packagefile.Open(ctx, path)
	if err == nil {
		defer file.Close()
		o.Settings, err = o.Settings.upgradedTo(ctx, file)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot preview %q: %w", path, err)
	}
	o.DryRun = true
	return Run(ctx, o)
}

// upgradedTo returns the settings that the node would have with the file installed.
func (s *Node) upgradedTo(ctx context.Context, file *packagefile.File) (*Node, error) {
	name, top := cmp.Or(s.Package, config.OwnPackage), s.Root
	if s.Snap != nil {
		name, top = s.Snap.Name(), s.Snap.Mount
	}
	if file.Name != name || (file.Kind == packagefile.Snap) != (s.Snap != nil) {
		return nil, s.errOtherPackage(file, name)
	}
	if !files.Within(s.Defaults, top) {
		return nil, hint.With(fmt.Errorf("the package cannot hold %q", s.Defaults), "leave out --defaults")
	}
	folder, _ := filepath.Rel(top, s.Defaults)
	defaults, err := file.Unpack(ctx, folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hint.With(fmt.Errorf("it holds no hooks: it has no folder %q", folder), "check that it is the right file")
	} else if err != nil {
		return nil, err
	}
	// The dry run would find a broken package too, but it would name the temporary
	// folder, and advise reinstalling a package that is not installed.
	tree, err := hooks.Open(defaults)
	if err != nil {
		return nil, hint.With(errors.New(strings.ReplaceAll(err.Error(), defaults, folder)), "a refresh would refuse this package; tell its maker")
	}
	defer tree.Close()
	revision, err := s.revisionOf(ctx, file)
	if err != nil {
		return nil, err
	}
	upgraded, err := s.WithPackageFile(file.Path, defaults, revision)
	return &Node{Settings: upgraded}, err
}

func (s *Node) errOtherPackage(file *packagefile.File, name string) error {
	is, flag, want := "package", "--package", "package"
	if file.Kind == packagefile.Snap {
		is, flag = "snap", "--snap"
	}
	if s.Snap != nil {
		want = "snap"
	}
	return hint.With(fmt.Errorf("it is the %s %.200q, and this command is about the %s %q", is, file.Name, want, name),
		"name the right file, or use %s %s", flag, report.ShellWord(report.Clip(file.Name, 200)))
}

// revisionOf returns the revision that the package's script would give. We do not
// run that script, so we go by what the installed version's script gave.
func (s *Node) revisionOf(ctx context.Context, file *packagefile.File) (string, error) {
	switch {
	case s.Given.Revision != "":
		return s.Given.Revision, nil
	case file.Kind == packagefile.Snap:
		return newSnapRevision, nil
	}
	last, err := sync.Last(ctx, s.SyncFolders(nil))
	if slices.Contains(file.Versions, last.Revision) || last.Revision == "" && !last.Never {
		return last.Revision, err
	}
	return file.Versions[0], err
}

// ShowsAnotherVersion reports whether the shipped hooks in the settings are not
// those that this node has been synced from.
func (s *Node) ShowsAnotherVersion(ctx context.Context) bool {
	if s.Given.Defaults == "" {
		return false
	}
	last, err := sync.Last(ctx, s.SyncFolders(nil))
	return err == nil && !last.Never && !files.Same(last.Source, s.Defaults)
}
