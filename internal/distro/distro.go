// Package distro holds what is particular to each Kubernetes distribution, as
// data: where its kubelet keeps its files, and what it does with its hooks. The
// profiles themselves are in profiles.go.
package distro

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/snap"
)

// Profile describes one distribution. A path is absolute, or begins with one of
// $SNAP, $SNAP_DATA and $SNAP_COMMON. It is empty if there is no such file.
type Profile struct {
	Name string
	// Snap is the snap's name, if the distribution is installed as one.
	Snap string
	// Requires is a file that must exist for the profile to apply. It tells
	// apart the distributions that keep their credentials in the same place.
	Requires string
	// RequiresKubeletConfig does the same by what the file at KubeletConfig is.
	RequiresKubeletConfig bool

	// Kubeconfig holds the kubelet's credentials.
	Kubeconfig string
	// KubeletFlags are the files that hold the kubelet's command line. A flag in
	// a later file beats one in an earlier file.
	KubeletFlags []string
	// KubeletConfig, KubeletConfigDir and CertDir are what the distribution
	// passes as --config, --config-dir and --cert-dir outside those files.
	KubeletConfig, KubeletConfigDir, CertDir string
	// Certificate is the kubelet's serving certificate, unless its settings name another.
	Certificate string
	// APIServerFlags holds the command line of an API server on the same machine.
	APIServerFlags string
	// VerifiesKubelets is set if its API servers may check the serving certificate.
	VerifiesKubelets bool

	Hooks HookProfile

	// snapFolders holds the values of $SNAP, $SNAP_DATA and $SNAP_COMMON.
	snapFolders map[string]string
}

// SnapVariable returns the value of $SNAP, $SNAP_DATA or $SNAP_COMMON in one of
// the distribution's files, and "" for any other name.
func (p Profile) SnapVariable(name string) string { return p.snapFolders[name] }

// locate turns the profile's paths into paths on a machine. s is the
// distribution's snap, or nil if it is not one.
func (p Profile) locate(root string, s *snap.Snap) Profile {
	if s != nil {
		p.snapFolders = map[string]string{"SNAP": s.Mount, "SNAP_DATA": s.Data, "SNAP_COMMON": s.Common}
	}
	paths := []*string{
		&p.Requires, &p.Kubeconfig, &p.KubeletConfig, &p.KubeletConfigDir, &p.CertDir, &p.Certificate, &p.APIServerFlags,
		&p.Hooks.Marker, &p.Hooks.OldMarker, &p.Hooks.RestartOptOut, &p.Hooks.Runner, &p.Hooks.WorkerFile, &p.Hooks.RestartScript,
		&p.Hooks.ConfigureStamp,
	}
	p.KubeletFlags = slices.Clone(p.KubeletFlags)
	for i := range p.KubeletFlags {
		paths = append(paths, &p.KubeletFlags[i])
	}
	for _, path := range paths {
		if strings.HasPrefix(*path, "/") {
			*path = filepath.Join(root, *path)
		} else {
			*path = os.Expand(*path, p.SnapVariable)
		}
	}
	return p
}
