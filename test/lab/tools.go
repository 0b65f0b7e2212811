package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// VersionVariable names the variable that picks the Kubernetes version of
// every lab whose Options name none, for example "1.31".
const VersionVariable = "LAB_KUBERNETES"

const (
	defaultVersion = "1.34"
	setupEnvtest   = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"

	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
)

// ErrNoControllerManager means that etcd and the API server were found but no
// controller manager: setup-envtest does not supply one.
var ErrNoControllerManager = errors.New("cannot find kube-controller-manager: put it in PATH, " +
	"or install micromamba, mamba or conda so that the lab can fetch it")

// tools holds the paths of one version's programs. controllerManager may be empty.
type tools struct{ etcd, apiServer, controllerManager string }

// findTools looks in $KUBEBUILDER_ASSETS and PATH, then in the user's cache,
// and last installs into that cache. An empty version takes whatever is there.
func findTools(ctx context.Context, version string) (tools, error) {
	version = cmp.Or(version, os.Getenv(VersionVariable))
	own := toolsIn(append([]string{os.Getenv("KUBEBUILDER_ASSETS")}, filepath.SplitList(os.Getenv("PATH"))...)...)
	usable := own.etcd != "" && own.apiServer != "" && (version == "" || hasVersion(ctx, own.apiServer, version))
	if usable && own.controllerManager != "" {
		return own, nil
	}
	if !usable {
		own = tools{}
	}
	return install(ctx, cmp.Or(version, defaultVersion), own)
}

func toolsIn(dirs ...string) tools {
	find := func(name string) string {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
				return path
			}
		}
		return ""
	}
	return tools{find(etcd), find(apiServer), find(controllerManager)}
}

func hasVersion(ctx context.Context, program, version string) bool {
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	return err == nil && strings.Contains(strings.TrimSpace(string(out))+".", " v"+version+".")
}

// release gives the patch release that the lab is known to work with.
func release(version string) string {
	return cmp.Or(map[string]string{"1.31": "1.31.4", "1.32": "1.32.3", "1.34": "1.34.3"}[version], version)
}

// install prefers conda-forge's full set. Failing that, it settles for
// partial, if there is one, which is all that setup-envtest would fetch.
func install(ctx context.Context, version string, partial tools) (tools, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return tools{}, fmt.Errorf("cannot find a cache folder: %w", err)
	}
	cache = filepath.Join(cache, "hook-sync", "lab")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return tools{}, err
	}
	// "go test ./..." starts several packages at once.
	lock := flock.New(filepath.Join(cache, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return tools{}, fmt.Errorf("cannot lock %q: %w", cache, err)
	}
	defer lock.Close()

	prefix := filepath.Join(cache, release(version))
	condaErr := installWithConda(ctx, prefix, release(version))
	if condaErr == nil {
		return toolsIn(filepath.Join(prefix, "bin")), nil
	}
	if partial != (tools{}) {
		return partial, nil
	}
	dir, envtestErr := installWithEnvtest(ctx, filepath.Join(cache, "envtest"), version)
	if envtestErr == nil {
		return toolsIn(dir), nil
	}
	return tools{}, fmt.Errorf("cannot install Kubernetes %s: put etcd, kube-apiserver and kube-controller-manager "+
		"in PATH or $KUBEBUILDER_ASSETS, or install micromamba\n%w", version, errors.Join(condaErr, envtestErr))
}

func installWithConda(ctx context.Context, prefix, release string) error {
	complete := filepath.Join(prefix, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return nil
	}
	var failures []error
	for _, installer := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(installer); err != nil {
			failures = append(failures, err)
			continue
		}
		if err := os.RemoveAll(prefix); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "lab: installing Kubernetes %s into %s\n", release, prefix)
		out, err := exec.CommandContext(ctx, installer, "create", "--quiet", "--yes", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "kubernetes-server="+release, etcd).CombinedOutput()
		if err == nil {
			return os.WriteFile(complete, nil, 0o600)
		}
		failures = append(failures, fmt.Errorf("%s: %w: %s", installer, err, lastLines(out)))
	}
	return errors.Join(failures...)
}

func installWithEnvtest(ctx context.Context, dir, version string) (string, error) {
	command := []string{"setup-envtest"}
	if _, err := exec.LookPath(command[0]); err != nil {
		command = []string{"go", "run", setupEnvtest}
	}
	command = append(command, "use", version, "--bin-dir", dir, "--print", "path")
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("setup-envtest: %w: %s", err, lastLines([]byte(stderr.String())))
	}
	return strings.TrimSpace(string(out)), nil
}

func lastLines(text []byte) string {
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-8):], "\n")
}
