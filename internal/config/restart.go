package config

import (
	"bytes"
	"path/filepath"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
)

// OwnHostPaths are the paths that the layout has by itself, with none that are listed.
func (s *Settings) OwnHostPaths() []string { return s.hostPaths(nil) }

func (s *Settings) hostPaths(listed []string) []string {
	switch {
	case s.Given.HostPaths != nil:
		return s.Given.HostPaths
	case s.Snap != nil && s.Given.From != "": // The numbered folders of the new revision do not exist yet.
		return append([]string{s.Snap.OnHost(s.Snap.CurrentData()), s.Snap.OnHost(s.Snap.CurrentMount())}, listed...)
	case s.Snap != nil:
		onHost := s.Snap.OnHost
		return append([]string{onHost(s.Snap.CurrentData()), onHost(s.Snap.Data), onHost(s.Snap.CurrentMount()), onHost(s.Snap.Mount)}, listed...)
	}
	return append([]string{s.Hooks}, listed...)
}

// manifestHostPaths returns the hostPaths of the shipped manifest.
func manifestHostPaths(defaults string) ([]string, error) {
	data, err := files.ReadPath(filepath.Join(defaults, hooks.ManifestName), hooks.MaxSize)
	if files.Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, files.Cause(err)
	}
	// Every command comes here, so a manifest without the key is not parsed. In
	// UTF-16, which has zero bytes, the key cannot be found in this way.
	if !bytes.Contains(data, []byte("hostPaths")) && !slices.Contains(data, 0) {
		return nil, nil
	}
	manifest, err := hooks.ParseManifest(data)
	return manifest.HostPaths, err
}
