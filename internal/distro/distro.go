// Package distro holds what is particular to each Kubernetes distribution, as
// data: where its kubelet keeps its files, and what it does with its hooks. The
// profiles themselves are in profiles.go.
package distro

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hook-sync/hook-sync/internal/snap"
)

// Profile describes one distribution. A path is absolute, or begins with one of
// $SNAP, $SNAP_DATA and $SNAP_COMMON. It is empty if there is no such file.
type Profile struct {
	Name string
	// Snap is the snap's name, if the distribution is installed as one.
	Snap string

	// Kubeconfig holds the kubelet's credentials.
	Kubeconfig string
	// KubeletFlags holds the kubelet's command line.
	KubeletFlags string
	// KubeletConfig is the kubelet's config file, unless a flag names another.
	KubeletConfig string
	// Certificate is the kubelet's serving certificate, unless its settings name another.
	Certificate string
	// APIServerFlags holds the command line of an API server on the same machine.
	APIServerFlags string

	Hooks HookHabits
}

// Machine is a node on which to look for the distributions' files.
type Machine struct {
	// Root is put before every absolute path of a profile.
	Root string
	// Snap is the snap that hook-sync looks after, or nil on a host.
	Snap *snap.Snap
	// Getenv reads hook-sync's environment.
	Getenv func(name string) string
}

// SnapProfile returns the profile of the machine's snap, with its paths filled
// in. On a host it returns a profile that has no file.
func (m Machine) SnapProfile() Profile {
	if m.Snap == nil {
		return Profile{}
	}
	for _, p := range profiles {
		if p.Snap != "" && p.Snap == m.Snap.Name() {
			return m.locate(p)
		}
	}
	return m.locate(anySnap)
}

// HostProfiles returns the profiles of the distributions that are not snaps,
// with their paths filled in.
func (m Machine) HostProfiles() []Profile {
	var located []Profile
	for _, p := range profiles {
		if p.Snap == "" {
			located = append(located, m.locate(p))
		}
	}
	return located
}

// Profiles returns every profile that may describe the machine, the snap's first.
func (m Machine) Profiles() []Profile {
	if m.Snap == nil {
		return m.HostProfiles()
	}
	return append([]Profile{m.SnapProfile()}, m.HostProfiles()...)
}

// Variable returns the value of a variable in one of the distribution's files.
func (m Machine) Variable(name string) string {
	if m.Snap != nil {
		folders := map[string]string{"SNAP": m.Snap.Mount, "SNAP_DATA": m.Snap.Data, "SNAP_COMMON": m.Snap.Common}
		if folder, ok := folders[name]; ok {
			return folder
		}
	}
	return m.Getenv(name)
}

// locate turns a profile's paths into paths on this machine.
func (m Machine) locate(p Profile) Profile {
	for _, path := range []*string{
		&p.Kubeconfig, &p.KubeletFlags, &p.KubeletConfig, &p.Certificate, &p.APIServerFlags,
		&p.Hooks.Marker, &p.Hooks.RestartOptOut, &p.Hooks.Runner, &p.Hooks.WorkerFile, &p.Hooks.RestartScript,
	} {
		if strings.HasPrefix(*path, "/") {
			*path = filepath.Join(m.Root, *path)
		} else {
			*path = os.Expand(*path, m.Variable)
		}
	}
	return p
}
