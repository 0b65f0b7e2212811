package serving

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
)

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
