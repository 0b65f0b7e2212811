// Package serving finds and checks the certificate with which the kubelet serves
// logs, exec and metrics. A node without one is still Ready.
package serving

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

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

// kubelet is the part of a KubeletConfiguration that matters here, with the flags laid over it.
type kubelet struct {
	CertFile string `json:"tlsCertFile"`
	Rotation bool   `json:"serverTLSBootstrap"`

	certDir string
	// configured is set if we saw the settings, and so know whether rotation is off.
	configured bool
}

// readKubelet reads the config file, then its drop-ins, then the flags.
func readKubelet(m distro.Machine, profile distro.Profile) (kubelet, error) {
	flags, err := kube.ReadFlags(m, profile, profile.KubeletFlags...)
	if err != nil {
		return kubelet{}, err
	}
	paths := map[string]string{}
	for _, name := range []string{"config", "config-dir", "cert-dir", "tls-cert-file"} {
		// Such a path would look like a missing file.
		if strings.Contains(flags[name], "${") {
			return kubelet{}, fmt.Errorf("the kubelet's --%s in %s has a variable that is not set: %s",
				name, strings.Join(profile.KubeletFlags, " or "), flags[name])
		}
		paths[name] = m.Locate(flags[name])
	}
	k := kubelet{configured: flags != nil, certDir: paths["cert-dir"]}
	configs := []string{cmp.Or(paths["config"], profile.KubeletConfig)}
	for _, file := range append(configs, dropIns(cmp.Or(paths["config-dir"], profile.KubeletConfigDir))...) {
		if err := k.readConfig(m, file); err != nil {
			return kubelet{}, fmt.Errorf("cannot read the kubelet's config %q: %w", file, files.Cause(err))
		}
	}
	k.CertFile = cmp.Or(paths["tls-cert-file"], k.CertFile)
	if value, given := flags["rotate-server-certificates"]; given {
		k.Rotation, _ = strconv.ParseBool(cmp.Or(value, "true")) // The kubelet would not start with another word.
	}
	return k, nil
}

// dropIns lists the .conf files in dir and its subfolders, in the kubelet's order.
func dropIns(dir string) []string {
	var found []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) == ".conf" {
			found = append(found, path)
		}
		return nil // A folder that is missing or closed to us adds no file.
	})
	return found
}

func (k *kubelet) readConfig(m distro.Machine, file string) error {
	data, err := read(file)
	if files.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	before := k.CertFile
	// These are the kubelet's own two steps. They let the last of two equal keys
	// win, take "yes" for true, and mind the letter case of a key.
	if data, err = yaml.YAMLToJSON(data); err != nil {
		return err
	}
	if err := json.Unmarshal(data, k); err != nil {
		return err
	}
	k.configured = true
	switch {
	case k.CertFile == before || k.CertFile == "":
	case filepath.IsAbs(k.CertFile):
		k.CertFile = m.Locate(k.CertFile)
	default:
		k.CertFile = filepath.Join(filepath.Dir(file), k.CertFile)
	}
	return nil
}
