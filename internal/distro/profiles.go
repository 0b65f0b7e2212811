package distro

import _ "embed"

// profiles lists every distribution. If a machine has the files of several, the
// first counts. To add one, add its profile here, its files to
// TestEachDistributionIsFound, and its name to docs/reference/credentials.md.
var profiles = []Profile{
	{
		Name:             "Canonical k8s",
		Snap:             "k8s",
		Requires:         "$SNAP_COMMON/args/kubelet",
		Kubeconfig:       "/etc/kubernetes/kubelet.conf",
		KubeletFlags:     []string{"$SNAP_COMMON/args/kubelet"},
		Certificate:      "/etc/kubernetes/pki/kubelet.crt",
		APIServerFlags:   "$SNAP_COMMON/args/kube-apiserver",
		VerifiesKubelets: true,
	},
	{
		Name:                  "OpenShift",
		RequiresKubeletConfig: true,
		Kubeconfig:            "/var/lib/kubelet/kubeconfig",
		KubeletConfig:         "/etc/kubernetes/kubelet.conf",
		VerifiesKubelets:      true,
	},
	{
		Name:          "kubespray",
		Requires:      "/etc/kubernetes/kubelet.env",
		Kubeconfig:    "/etc/kubernetes/kubelet.conf",
		KubeletFlags:  []string{"/etc/kubernetes/kubelet.env"},
		KubeletConfig: "/etc/kubernetes/kubelet-config.yaml",
	},
	{
		Name:          "kubeadm",
		Kubeconfig:    "/etc/kubernetes/kubelet.conf",
		KubeletFlags:  []string{"/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"},
		KubeletConfig: "/var/lib/kubelet/config.yaml",
	},
	{
		Name:             "k3s",
		Kubeconfig:       "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		KubeletConfigDir: "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d",
		Certificate:      "/var/lib/rancher/k3s/agent/serving-kubelet.crt",
		VerifiesKubelets: true,
	},
	{
		Name:             "RKE2",
		Kubeconfig:       "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		KubeletConfigDir: "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d",
		Certificate:      "/var/lib/rancher/rke2/agent/serving-kubelet.crt",
		VerifiesKubelets: true,
	},
	{
		Name:             "k0s",
		Kubeconfig:       "/var/lib/k0s/kubelet.conf",
		KubeletConfig:    "/run/k0s/kubelet/config.yaml",
		CertDir:          "/var/lib/k0s/kubelet/pki",
		VerifiesKubelets: true,
	},
	microK8s(),
	{
		Name:          "Talos",
		Kubeconfig:    "/etc/kubernetes/kubeconfig-kubelet",
		KubeletConfig: "/etc/kubernetes/kubelet.yaml",
	},
	{
		Name:             "Bottlerocket",
		Kubeconfig:       "/etc/kubernetes/kubelet/kubeconfig",
		KubeletConfig:    "/etc/kubernetes/kubelet/config",
		VerifiesKubelets: true,
	},
	{
		Name:             "EKS",
		Kubeconfig:       "/var/lib/kubelet/kubeconfig",
		KubeletFlags:     []string{"/etc/eks/kubelet/environment"},
		KubeletConfig:    "/etc/kubernetes/kubelet/config.json",
		VerifiesKubelets: true,
	},
}

// anySnap describes a snap that ships hooks and has no HookProfile of its
// own. Such snaps follow MicroK8s's conventions.
var anySnap = Profile{
	Name:           "the snap",
	Kubeconfig:     "$SNAP_DATA/credentials/kubelet.config",
	KubeletFlags:   []string{"$SNAP_DATA/args/kubelet"},
	Certificate:    "$SNAP_DATA/certs/kubelet.crt",
	APIServerFlags: "$SNAP_DATA/args/kube-apiserver",
	Hooks: HookProfile{
		Marker:         "$SNAP_DATA/var/lock/snapdata-mounts-need-reload",
		RestartHooks:   []string{"reconcile.d/10-pods-restart", "reconcile.d/10-cni-restart"},
		RestartOptOut:  "$SNAP_DATA/var/lock/no-cni-reload",
		Runner:         "$SNAP/scripts/run-lifecycle-hooks.py",
		WorkerFile:     "$SNAP_DATA/var/lock/clustered.lock",
		RestartScript:  "$SNAP/scripts/kill-host-pods.py",
		ConfigureStamp: "$SNAP_COMMON/plugins",
	},
}

//go:embed microk8s-hooks.tsv
var microK8sHooks string

func microK8s() Profile {
	p := anySnap
	p.Name, p.Snap = "MicroK8s", "microk8s"
	p.VerifiesKubelets = true
	p.Hooks.Overwrites = true                                  // from 1.32
	p.Hooks.OldMarker = "$SNAP_DATA/var/lock/cni-needs-reload" // from 1.25 to 1.28
	p.Hooks.checksums = microK8sHooks
	return p
}
