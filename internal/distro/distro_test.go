package distro

import (
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/snap"
)

func TestEachProfileNamesItsCredentials(t *testing.T) {
	want := map[string]string{
		"the snap": "/data/7/credentials/kubelet.config",
		"kubeadm":  "/root/etc/kubernetes/kubelet.conf",
		"k3s":      "/root/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		"RKE2":     "/root/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
	}
	found := Machine{Root: "/root", Snap: &snap.Snap{Instance: "microk8s", Data: "/data/7"}}.Profiles()
	if len(found) != len(want) {
		t.Errorf("got %d profiles, want %d", len(found), len(want))
	}
	for _, p := range found {
		if p.Kubeconfig != want[p.Name] {
			t.Errorf("%s: got %q, want %q", p.Name, p.Kubeconfig, want[p.Name])
		}
	}
}

func TestTheListOfMicroK8sHooksIsWhole(t *testing.T) {
	copies := len(microK8s().Hooks.Shipped())
	if lines := strings.Count(microK8sHooks, "\n") - strings.Count(microK8sHooks, "# "); copies != lines || copies != 21 {
		t.Errorf("%d copies from %d lines", copies, lines)
	}
}
