// Package serving finds and judges the certificate with which the kubelet serves
// logs, exec and metrics. A node without one is still Ready.
package serving

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/spf13/afero"
	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
)

const (
	rotatedName = "kubelet-server-current.pem"
	staticName  = "kubelet.crt"
	largestFile = 1 << 20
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
}

// kubelet is the part of a KubeletConfiguration that matters here, with the flags laid over it.
type kubelet struct {
	CertFile string `yaml:"tlsCertFile"`
	Rotation bool   `yaml:"serverTLSBootstrap"`

	certDir string
	// configured is set if we saw the settings, and so know whether rotation is off.
	configured bool
}

// Find reads the kubelet's settings, and the certificate that it would serve.
// It opens no connection.
func Find(m distro.Machine) Certificate {
	k, err := readKubelet(m)
	if err != nil {
		return Certificate{Err: err}
	}
	c := Certificate{Rotation: k.Rotation, preferred: preferredTypes(m)}
	c.Path, c.Err = k.choose(m)
	if c.Err == nil {
		c.Leaf, c.Err = readLeaf(c.Path)
	}
	// Only rotation makes this file, though the setting may lie where we do not look.
	c.Rotation = c.Rotation || filepath.Base(c.Path) == rotatedName
	return c
}

// choose follows the kubelet's own order.
func (k kubelet) choose(m distro.Machine) (string, error) {
	dir := cmp.Or(k.certDir, filepath.Join(m.Root, "var/lib/kubelet/pki"))
	rotated, static := filepath.Join(dir, rotatedName), filepath.Join(dir, staticName)
	switch {
	case k.Rotation && (exists(rotated) || !exists(k.CertFile)):
		return rotated, nil
	case k.CertFile != "":
		return k.CertFile, nil
	}
	candidates := []string{rotated, static}
	if k.configured {
		candidates = []string{static, rotated}
	}
	if k.certDir == "" {
		for _, p := range m.Profiles() {
			candidates = append(candidates, p.Certificate)
		}
	}
	for _, path := range candidates {
		if exists(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("found no serving certificate of a kubelet in %s", dir)
}

func readKubelet(m distro.Machine) (k kubelet, err error) {
	args, err := readArgs(m)
	if err != nil {
		return k, err
	}
	flag := func(name string) string { return locate(m.Root, args.Flags[name]) }
	configs := []string{cmp.Or(flag("config"), args.Profile.KubeletConfig)}
	if args.Flags == nil {
		for _, p := range m.Profiles() {
			configs = append(configs, p.KubeletConfig)
		}
	}
	if dir := flag("config-dir"); dir != "" {
		dropIns, _ := filepath.Glob(filepath.Join(dir, "*.conf")) // A folder that is no pattern has none.
		configs = append(configs, dropIns...)
	}
	k.configured = args.Flags != nil
	for _, file := range configs {
		if err := k.readConfig(m.Root, file); err != nil {
			return k, fmt.Errorf("cannot read the kubelet's config %q: %w", file, files.Cause(err))
		}
	}
	k.certDir, k.CertFile = flag("cert-dir"), cmp.Or(flag("tls-cert-file"), k.CertFile)
	if value, given := args.Flags["rotate-server-certificates"]; given {
		k.Rotation, _ = strconv.ParseBool(cmp.Or(value, "true")) // The kubelet would not start with another word.
	}
	return k, nil
}

// readArgs refuses a path with a variable that is not set, because that would
// look like a missing file.
func readArgs(m distro.Machine) (kube.KubeletArgs, error) {
	args, err := kube.ReadKubeletArgs(m)
	for _, name := range []string{"config", "config-dir", "cert-dir", "tls-cert-file"} {
		if strings.Contains(args.Flags[name], "${") {
			return args, fmt.Errorf("the kubelet's --%s in %s has a variable that is not set: %s", name, args.Profile.KubeletFlags, args.Flags[name])
		}
	}
	return args, err
}

func (k *kubelet) readConfig(root, file string) error {
	data, err := read(file)
	if files.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	before := k.CertFile
	if err := yaml.Unmarshal(data, k); err != nil {
		return err
	}
	k.configured = true
	switch {
	case k.CertFile == before || k.CertFile == "":
	case filepath.IsAbs(k.CertFile):
		k.CertFile = locate(root, k.CertFile)
	default:
		k.CertFile = filepath.Join(filepath.Dir(file), k.CertFile)
	}
	return nil
}

// locate finds a path from the kubelet's settings when the node's files are
// mounted under root.
func locate(root, path string) string {
	below := filepath.Join(root, path)
	if path == "" || strings.HasPrefix(path, root+"/") || !exists(below) && exists(path) {
		return path
	}
	return below
}

func preferredTypes(m distro.Machine) []string {
	text, _ := read(m.SnapProfile().APIServerFlags) // Most nodes have none.
	list := kube.ParseArgs(string(text), m.Variable)["kubelet-preferred-address-types"]
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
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

func read(path string) ([]byte, error) { return files.ReadFile(afero.NewOsFs(), path, largestFile) }

// exists counts a file that we may not look at, so that the refusal is reported.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !files.Absent(err)
}
