package distro

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/snap"
)

// machineWith returns a machine in a scratch folder that has these files.
func machineWith(t *testing.T, paths ...string) Machine {
	t.Helper()
	m := Machine{Root: t.TempDir()}
	for _, path := range paths {
		path = filepath.Join(m.Root, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func TestEachDistributionIsFound(t *testing.T) {
	// The first file of each is its kubeconfig.
	installed := map[string][]string{
		"Canonical k8s": {"/etc/kubernetes/kubelet.conf", "/var/snap/k8s/common/args/kubelet"},
		"kubespray":     {"/etc/kubernetes/kubelet.conf", "/etc/kubernetes/kubelet.env", "/var/lib/kubelet/kubeadm-flags.env"},
		"kubeadm":       {"/etc/kubernetes/kubelet.conf"},
		"k3s":           {"/var/lib/rancher/k3s/agent/kubelet.kubeconfig"},
		"RKE2":          {"/var/lib/rancher/rke2/agent/kubelet.kubeconfig"},
		"k0s":           {"/var/lib/k0s/kubelet.conf"},
		"MicroK8s":      {"/var/snap/microk8s/current/credentials/kubelet.config"},
		"OpenShift":     {"/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubelet.conf"},
		"Talos":         {"/etc/kubernetes/kubeconfig-kubelet"},
		"Bottlerocket":  {"/etc/kubernetes/kubelet/kubeconfig"},
		"EKS":           {"/var/lib/kubelet/kubeconfig"},
	}
	if len(installed) != len(profiles) {
		t.Errorf("%d distributions are tested, and %d have a profile", len(installed), len(profiles))
	}
	for name, paths := range installed {
		// "kubeadm reset" and the kubelet's package leave these behind.
		m := machineWith(t, append(paths, "/etc/default/kubelet", "/var/lib/kubelet/config.yaml")...)
		if name == "OpenShift" {
			if err := os.WriteFile(m.Root+paths[1], []byte(`{"kind": "KubeletConfiguration"}`), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for _, m.Snap = range []*snap.Snap{nil, snap.Current(m.Root, "hook-sync")} {
			if p := m.Detect(); p.Name != name || p.Kubeconfig != m.Root+paths[0] {
				t.Errorf("%s: found %q with %s", name, p.Name, p.Kubeconfig)
			}
		}
	}
}

func TestTheSnapThatWeLookAfterComesFirst(t *testing.T) {
	m := machineWith(t, "/etc/kubernetes/kubelet.conf", "/var/snap/microk8s_b/current/credentials/kubelet.config")
	m.Snap = snap.Current(m.Root, "microk8s_b")
	if p := m.Detect(); p.Name != "MicroK8s" || !strings.Contains(p.Kubeconfig, "microk8s_b") {
		t.Errorf("found %q with %s", p.Name, p.Kubeconfig)
	}
}

func TestAMachineWithNoKubeletHasNoDistribution(t *testing.T) {
	if p := machineWith(t).Detect(); p.Name != "" {
		t.Errorf("found %q", p.Name)
	}
}

func TestTheListOfMicroK8sHooksIsWhole(t *testing.T) {
	copies := len(microK8s().Hooks.Shipped())
	if lines := strings.Count(microK8sHooks, "\n") - strings.Count(microK8sHooks, "# "); copies != lines || copies != 21 {
		t.Errorf("%d copies from %d lines", copies, lines)
	}
}
