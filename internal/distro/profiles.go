package distro

import _ "embed"

// anySnap describes a snap that has no profile of its own. Snaps that ship
// hooks follow MicroK8s's conventions, so these are its paths.
var anySnap = Profile{
	Name:           "the snap",
	Kubeconfig:     "$SNAP_DATA/credentials/kubelet.config",
	KubeletFlags:   "$SNAP_DATA/args/kubelet",
	Certificate:    "$SNAP_DATA/certs/kubelet.crt",
	APIServerFlags: "$SNAP_DATA/args/kube-apiserver",
	Hooks: HookHabits{
		Marker:        "$SNAP_DATA/var/lock/snapdata-mounts-need-reload",
		RestartOptOut: "$SNAP_DATA/var/lock/no-cni-reload",
		Runner:        "$SNAP/scripts/run-lifecycle-hooks.py",
		WorkerFile:    "$SNAP_DATA/var/lock/clustered.lock",
		RestartScript: "$SNAP/scripts/kill-host-pods.py",
	},
}

//go:embed microk8s-hooks.tsv
var microK8sHooks string

func microK8s() Profile {
	p := anySnap
	p.Snap = "microk8s"
	p.Hooks.Overwrites = true
	p.Hooks.checksums = microK8sHooks
	return p
}

// profiles lists every distribution, in the order in which their files are
// tried. To add one, add its profile here and its files to the test.
var profiles = []Profile{
	microK8s(),
	{
		Name:          "kubeadm",
		Kubeconfig:    "/etc/kubernetes/kubelet.conf",
		KubeletFlags:  "/var/lib/kubelet/kubeadm-flags.env",
		KubeletConfig: "/var/lib/kubelet/config.yaml",
	},
	{
		Name:        "k3s",
		Kubeconfig:  "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		Certificate: "/var/lib/rancher/k3s/agent/serving-kubelet.crt",
	},
	{
		Name:        "RKE2",
		Kubeconfig:  "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		Certificate: "/var/lib/rancher/rke2/agent/serving-kubelet.crt",
	},
}
