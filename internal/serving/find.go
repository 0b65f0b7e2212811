// Package serving finds and checks the certificate with which the kubelet serves
// logs, exec and metrics. A node without one is still Ready.
package serving

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
)

const (
	// These are the kubelet's own defaults, on every distribution.
	defaultCertDir = "/var/lib/kubelet/pki"
	rotatedName    = "kubelet-server-current.pem"
	staticName     = "kubelet.crt"

	maxFileSize = 1 << 20
)

// Certificate is what the kubelet's files say.
type Certificate struct {
	// Path is where the certificate is, or has to be. It is empty if the files do not tell.
	Path string
	// Rotation is set if the kubelet asks the cluster for its certificates.
	Rotation bool
	// Leaf is nil after an Err.
	Leaf *x509.Certificate
	Err  error
	// preferred is the API server's --kubelet-preferred-address-types, if it runs beside us.
	preferred []string
	// verified is set if an API server beside us checks the kubelets' certificates,
	// and mayBeVerified if this distribution's API servers can be set up to.
	verified, mayBeVerified bool
}

// Find reads the kubelet's settings, and the certificate that it would serve.
// It opens no connection.
func Find(m distro.Machine) Certificate {
	profile := m.Detect()
	k, err := readKubelet(m, profile)
	if err != nil {
		return Certificate{Err: err}
	}
	// Most nodes have no API server, and the check can do without its flags.
	server, _ := kube.ReadFlags(m, profile, profile.APIServerFlags)
	c := Certificate{
		preferred:     strings.FieldsFunc(server["kubelet-preferred-address-types"], func(r rune) bool { return r == ',' }),
		verified:      server["kubelet-certificate-authority"] != "",
		mayBeVerified: profile.VerifiesKubelets,
	}
	c.Path, c.Err = k.certificatePath(m.Root, profile)
	if c.Err == nil {
		c.Leaf, c.Err = readLeaf(c.Path)
	}
	// Only rotation makes this file, though the setting may lie where we do not look.
	c.Rotation = k.Rotation || filepath.Base(c.Path) == rotatedName
	return c
}

// certificatePath follows the order in which the kubelet itself chooses.
func (k kubelet) certificatePath(root string, profile distro.Profile) (string, error) {
	dir := cmp.Or(k.certDir, profile.CertDir, filepath.Join(root, defaultCertDir))
	rotated, static := filepath.Join(dir, rotatedName), filepath.Join(dir, staticName)
	switch {
	case k.Rotation && (files.MayExist(rotated) || !files.MayExist(k.CertFile)):
		return rotated, nil
	case k.CertFile != "":
		return k.CertFile, nil
	}
	candidates := []string{rotated, static}
	if k.configured {
		candidates = []string{static, rotated}
	}
	if k.certDir == "" {
		candidates = slices.Insert(candidates, 0, profile.Certificate)
	}
	if i := slices.IndexFunc(candidates, files.MayExist); i >= 0 {
		return candidates[i], nil
	}
	return "", fmt.Errorf("found no serving certificate of a kubelet in %s", dir)
}

// readLeaf returns the first certificate. A rotated file holds the key too.
func readLeaf(path string) (*x509.Certificate, error) {
	data, err := read(path)
	if err != nil {
		return nil, files.Cause(err)
	}
	chain, err := cert.ParseCertsPEM(data)
	if err != nil {
		return nil, errors.New("it holds no PEM certificate")
	}
	return chain[0], nil
}

func read(path string) ([]byte, error) { return files.ReadPath(path, maxFileSize) }
