package e2e_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Each distribution's files are laid out below a root of their own, and doctor
// gets no flag: once on a host, and once inside hook-sync's own snap.
func TestDoctorFindsEachDistribution(t *testing.T) {
	w := newWorld(t)
	w.addNode(pluginNode)
	override := "--hostname-override=" + w.name
	plugin := filepath.Join(w.root, "get-token")
	w.write(plugin, `#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "`+pluginToken+`"}}'
`)
	for _, c := range []struct{ name, kubeconfig, flagsFile, flags, certificate string }{
		{"kubeadm", "etc/kubernetes/kubelet.conf", "etc/default/kubelet", "KUBELET_EXTRA_ARGS=--v=2 " + override, "var/lib/kubelet/pki/kubelet.crt"},
		{"kubespray", "etc/kubernetes/kubelet.conf", "etc/kubernetes/kubelet.env", `KUBELET_HOSTNAME="` + override + `"`, "var/lib/kubelet/pki/kubelet.crt"},
		{"Canonical k8s", "etc/kubernetes/kubelet.conf", "var/snap/k8s/common/args/kubelet", override, "etc/kubernetes/pki/kubelet.crt"},
		{"k3s", "var/lib/rancher/k3s/agent/kubelet.kubeconfig", "", "", "var/lib/rancher/k3s/agent/serving-kubelet.crt"},
		{"RKE2", "var/lib/rancher/rke2/agent/kubelet.kubeconfig", "", "", "var/lib/rancher/rke2/agent/serving-kubelet.crt"},
		{"k0s", "var/lib/k0s/kubelet.conf", "", "", "var/lib/k0s/kubelet/pki/kubelet-server-current.pem"},
		{"MicroK8s", "var/snap/microk8s/current/credentials/kubelet.config", "var/snap/microk8s/current/args/kubelet",
			"--cert-dir=${SNAP_DATA}/certs\n" + override, "var/snap/microk8s/current/certs/kubelet.crt"},
		{"OpenShift", "var/lib/kubelet/kubeconfig", "", "", "var/lib/kubelet/pki/kubelet-server-current.pem"},
		{"Talos", "etc/kubernetes/kubeconfig-kubelet", "", "", "var/lib/kubelet/pki/kubelet.crt"},
		{"Bottlerocket", "etc/kubernetes/kubelet/kubeconfig", "", "", "var/lib/kubelet/pki/kubelet-server-current.pem"},
		{"EKS", "var/lib/kubelet/kubeconfig", "", "", "var/lib/kubelet/pki/kubelet-server-current.pem"},
	} {
		root, node, user, source := t.TempDir(), w.name, w.lab.CA.Node(w.name).AuthInfo(), "the credential"
		if c.name == "EKS" {
			node = pluginNode
			user = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: plugin}}
		}
		if c.name == "OpenShift" {
			w.write(filepath.Join(root, "etc/kubernetes/kubelet.conf"), "kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\nserverTLSBootstrap: true\n")
		}
		w.check(w.lab.CA.WriteKubeconfig(filepath.Join(root, c.kubeconfig), w.lab.API.URL, user))
		w.write(filepath.Join(root, c.certificate), string(w.lab.CA.Server().Cert))
		if c.flagsFile != "" {
			w.write(filepath.Join(root, c.flagsFile), c.flags+"\n")
			source = "--hostname-override"
		}
		ownSnap := filepath.Join(root, "snap/hook-sync/1")
		w.write(filepath.Join(ownSnap, "default-hooks/x.d/1"), "#!/bin/sh\n")
		inSnap := []string{"SNAP=" + ownSnap, "SNAP_DATA=" + root + "/var/snap/hook-sync/1", "SNAP_COMMON=" + root + "/var/snap/hook-sync/common"}
		for _, environ := range [][]string{nil, inSnap} {
			w.env = append([]string{"HOOK_SYNC_ROOT=" + root, "HOOK_SYNC_SNAP="}, environ...)
			d := diagnosis{command: w.run(0, "doctor", "-o", "json")}
			var report struct {
				Distribution string
				Checks       []diagnosed
			}
			w.check(json.Unmarshal(d.stdout.Bytes(), &report))
			if report.Distribution != c.name {
				d.fatalf("it found %q, want %q", report.Distribution, c.name)
			}
			d.checks = report.Checks
			d.want("kubeconfig", "ok", c.kubeconfig).want("node-name", "ok", source+`: "`+node+`"`).want("permissions", "ok")
			d.want("serving-certificate", "ok", c.certificate)
		}
	}
}
