package serving

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// kubelet is the part of a KubeletConfiguration that matters here, with the flags laid over it.
type kubelet struct {
	CertFile string `yaml:"tlsCertFile"`
	Rotation bool   `yaml:"serverTLSBootstrap"`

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
		paths[name] = locate(m.Root, flags[name])
	}
	k := kubelet{configured: flags != nil, certDir: paths["cert-dir"]}
	configs := []string{cmp.Or(paths["config"], profile.KubeletConfig)}
	for _, file := range append(configs, dropIns(cmp.Or(paths["config-dir"], profile.KubeletConfigDir))...) {
		if err := k.readConfig(m.Root, file); err != nil {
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
	if path == "" || strings.HasPrefix(path, root+"/") || !files.MayExist(below) && files.MayExist(path) {
		return path
	}
	return below
}
