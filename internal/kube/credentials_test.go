package kube_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/snap"
	"github.com/hook-sync/hook-sync/test/lab"
)

const (
	nowhere        = "https://127.0.0.1:1"
	serviceAccount = "var/run/secrets/kubernetes.io/serviceaccount"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o600))
}

// snapIn returns a machine below root, with a snap whose data is in root/data.
func snapIn(root string, environ map[string]string) distro.Machine {
	return distro.Machine{Root: root, Snap: &snap.Snap{Data: filepath.Join(root, "data")}, Getenv: func(name string) string { return environ[name] }}
}

func TestCredentialsAreChosenInOrder(t *testing.T) {
	root, ca := t.TempDir(), lab.NewAuthority()
	environ := map[string]string{"KUBECONFIG": filepath.Join(root, "variable"), "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
	settings := kube.Options{Machine: snapIn(root, environ), Kubeconfig: kube.Choice{Value: filepath.Join(root, "given"), Source: "--kubeconfig"}}
	order := []struct {
		origin kube.Origin
		file   string
		retire func()
	}{
		{"named by --kubeconfig", "given", func() { settings.Kubeconfig = kube.Choice{} }},
		{"the snap's kubelet credentials", "data/credentials/kubelet.config", nil},
		{kube.OriginVariable, "variable", func() { settings.Unattended = true }},
		{kube.OriginInCluster, serviceAccount + "/token", nil},
		{"kubeadm's kubelet credentials", "etc/kubernetes/kubelet.conf", nil},
		{"k3s's kubelet credentials", "var/lib/rancher/k3s/agent/kubelet.kubeconfig", nil},
		{"RKE2's kubelet credentials", "var/lib/rancher/rke2/agent/kubelet.kubeconfig", nil},
		{"k0s's kubelet credentials", "var/lib/k0s/kubelet.conf", nil},
		{"MicroK8s's kubelet credentials", "var/snap/microk8s/current/credentials/kubelet.config", nil},
		{"EKS's kubelet credentials", "var/lib/kubelet/kubeconfig", nil},
	}
	write(t, filepath.Join(root, serviceAccount, "ca.crt"), ca.Cert)
	for _, step := range order {
		check(t, ca.WriteKubeconfig(filepath.Join(root, step.file), nowhere, ca.Node("n").AuthInfo()))
	}
	for _, step := range order {
		credentials, err := kube.FindCredentials(t.Context(), settings)
		check(t, err)
		if credentials.Origin != step.origin {
			t.Fatalf("chose %q, want %q", credentials.Origin, step.origin)
		}
		if step.retire != nil {
			step.retire()
		} else {
			check(t, os.Remove(filepath.Join(root, step.file)))
		}
	}
	if _, err := kube.FindCredentials(t.Context(), settings); !errors.Is(err, kube.ErrNoCredentials) {
		t.Errorf("with nothing left, got %v", err)
	}
}

func TestABrokenKubeconfigIsNotPassedOver(t *testing.T) {
	for name, text := range map[string]string{
		"empty":      "",
		"not YAML":   "\t{",
		"no context": "apiVersion: v1\nkind: Config\ncurrent-context: gone\n",
	} {
		t.Run(name, func(t *testing.T) {
			root, ca := t.TempDir(), lab.NewAuthority()
			broken := filepath.Join(root, "data/credentials/kubelet.config")
			write(t, broken, []byte(text))
			check(t, ca.WriteKubeconfig(filepath.Join(root, "etc/kubernetes/kubelet.conf"), nowhere, ca.Node("n").AuthInfo()))
			_, err := kube.FindCredentials(t.Context(), kube.Options{Machine: snapIn(root, nil)})
			if err == nil || !strings.Contains(err.Error(), broken) {
				t.Errorf("got %v, want an error that names %s", err, broken)
			}
		})
	}
}

func TestTheKubeletsOwnFlagNamesItsKubeconfig(t *testing.T) {
	root, ca := t.TempDir(), lab.NewAuthority()
	for _, file := range []string{"etc/kubernetes/kubelet.conf", "srv/hook-sync-test/kubeconfig"} {
		check(t, ca.WriteKubeconfig(filepath.Join(root, file), nowhere, ca.Node("n").AuthInfo()))
	}
	write(t, filepath.Join(root, "etc/default/kubelet"), []byte("KUBELET_EXTRA_ARGS=--kubeconfig /srv/hook-sync-test/kubeconfig\n"))
	credentials, err := kube.FindCredentials(t.Context(), kube.Options{Machine: snapIn(root, nil)})
	check(t, err)
	if want := filepath.Join(root, "srv/hook-sync-test/kubeconfig"); credentials.Path != want {
		t.Errorf("chose %s, want %s", credentials.Path, want)
	}
}
