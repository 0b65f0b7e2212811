package distro

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// Machine is a node on which to look for the distributions' files.
type Machine struct {
	// Root is put before every absolute path of a profile.
	Root string
	// Snap is the snap that hook-sync looks after, or nil on a host.
	Snap *snap.Snap
	// Getenv reads hook-sync's environment.
	Getenv func(name string) string
}

// SnapProfile returns the profile of the snap that hook-sync looks after. On a
// host it returns a profile that has no file.
func (m Machine) SnapProfile() Profile {
	if m.Snap == nil {
		return Profile{}
	}
	for _, p := range profiles {
		if p.Hooks.Marker != "" && p.Snap == m.Snap.Name() {
			return p.locate(m.Root, m.Snap)
		}
	}
	return anySnap.locate(m.Root, m.Snap)
}

// Profiles returns the distributions that may be on the machine, in the order
// in which to try them.
func (m Machine) Profiles() []Profile {
	var possible []Profile
	for _, p := range profiles {
		p = p.locate(m.Root, m.snapNamed(p.Snap))
		if p.mayApply() {
			possible = append(possible, p)
		}
	}
	return possible
}

// mayApply tells apart the distributions that use the same names for different things.
func (p Profile) mayApply() bool {
	if p.RequiresKubeletConfig && !isKubeletConfig(p.KubeletConfig) {
		return false
	}
	return (p.Requires == "" || files.MayExist(p.Requires)) && !isKubeletConfig(p.Kubeconfig)
}

// isKubeletConfig reports whether a file, in YAML or JSON, is a KubeletConfiguration.
func isKubeletConfig(file string) bool {
	text, _ := files.ReadPath(file, 1<<20)
	return len(text) > 0 && kubeletConfigKind().Match(text)
}

var kubeletConfigKind = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*\bkind["']?\s*:\s*["']?KubeletConfiguration\b`)
})

// Locate finds a path from the kubelet's settings when the node's files are
// mounted under Root.
func (m Machine) Locate(path string) string {
	below := filepath.Join(m.Root, path)
	if path == "" || strings.HasPrefix(path, m.Root+"/") || !files.MayExist(below) && files.MayExist(path) {
		return path
	}
	return below
}

// snapNamed returns where a distribution's snap is or would be, and nil for "".
func (m Machine) snapNamed(name string) *snap.Snap {
	switch {
	case name == "":
		return nil
	case m.Snap != nil && m.Snap.Name() == name:
		return m.Snap
	}
	return snap.Current(m.Root, name)
}

// Detect returns the distribution that runs this machine's kubelet. If none is
// found, it returns a profile that has no name and no file.
//
// Files of an earlier installation often stay behind, so credentials count for
// more than a kubelet's other files.
func (m Machine) Detect() Profile {
	own := m.SnapProfile()
	if own.hasKubeletFiles() || own.Snap != "" && own.hasCredentials() {
		return own
	}
	possible := m.Profiles()
	for _, found := range []func(Profile) bool{Profile.hasCredentials, Profile.hasKubeletFiles} {
		if i := slices.IndexFunc(possible, found); i >= 0 {
			return possible[i]
		}
	}
	return Profile{}
}

func (p Profile) hasCredentials() bool { return files.MayExist(p.Kubeconfig) }

func (p Profile) hasKubeletFiles() bool {
	return slices.ContainsFunc(p.KubeletFlags, files.MayExist) ||
		slices.ContainsFunc([]string{p.KubeletConfig, p.CertDir, p.Certificate, p.APIServerFlags}, files.MayExist)
}
