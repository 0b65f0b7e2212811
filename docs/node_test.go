package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/test/lab"
)

// upgradable is where the examples begin: 1.31.0 is installed, the operator has
// edited a hook, and 1.32.0 has been unpacked.
const upgradable = `
	shipped=usr/share/hook-sync/default-hooks
	mkdir -p $shipped/reconcile.d etc/hook-sync
	printf 'node: worker-1\nkubeconfig: %s\nrestart: {hostPaths: [/opt/agent]}\n' "$KUBECONFIG" >etc/hook-sync/config.yaml
	printf '#!/bin/sh\n' >$shipped/reconcile.d/10-pods-restart
	printf '#!/bin/sh\nmax_watches=8192\nmax_instances=128\nip_forward=1\n' >$shipped/reconcile.d/20-sysctl
	chmod +x $shipped/reconcile.d/*
	hook-sync refresh --revision 1.31.0
	sed -i s/8192/524288/ etc/hook-sync/hooks/reconcile.d/20-sysctl
	cp "$SOURCE/default-hooks/reconcile.d/10-pods-restart" $shipped/reconcile.d
	echo ipv6_forward=1 >>$shipped/reconcile.d/20-sysctl`

// microK8s adds a MicroK8s that was installed at revision 1, and has been
// refreshed to revision 2 with no update of its hooks. One hook is edited.
const microK8s = `
	old=snap/microk8s/1/default-hooks new=snap/microk8s/2/default-hooks data=var/snap/microk8s
	mkdir -p $old/reconcile.d $new/reconcile.d $data/2 $data/common
	for hook in $old/reconcile.d/10-cni-restart $old/reconcile.d/10-pods-restart $new/reconcile.d/10-pods-restart \
		$old/reconcile.d/90-calico-apply $new/reconcile.d/90-calico-apply; do
		printf '#!/bin/sh\n# %s\n' $hook >$hook
		chmod +x $hook
	done
	mkdir snap/microk8s/2/scripts
	touch snap/microk8s/2/scripts/run-lifecycle-hooks.py
	cp -R $old $data/common/hooks
	echo '# An edit.' >>$data/common/hooks/reconcile.d/90-calico-apply
	sed s,/opt/agent,/$data/current, etc/hook-sync/config.yaml >$data/common/hook-sync.yaml
	ln -s 2 snap/microk8s/current
	ln -s 2 $data/current`

// synced goes on to sync the upgrade, which leaves a conflict. It removes the
// report of the first install, which "status" would repeat.
const synced = `
	hook-sync sync --revision 1.32.0
	rm var/lib/hook-sync/status.json`

// repository adds a folder of edits, and a packager's git repository.
const repository = `
	hook-sync edits export site-edits
	cp -R "$SOURCE/default-hooks" .
	git init -q && git add default-hooks && git -c user.name=test -c user.email=test@example.com commit -qm hooks`

// machine is what scratch nodes share.
type machine struct {
	// bin is the folder of the built binary.
	bin string
	// kubeconfig is empty if there is no cluster.
	kubeconfig string
}

func newMachine(t *testing.T) machine {
	m := machine{bin: t.TempDir()}
	if out, err := exec.Command("go", "build", "-o", m.bin, "../cmd/hook-sync").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return m
}

// startCluster starts an API server, with the machine as its node worker-1.
func (m *machine) startCluster(t *testing.T) *lab.Lab {
	l, err := lab.Start(t.Context(), lab.Options{NoControllers: true})
	check(t, err)
	t.Cleanup(l.Close)
	node, err := l.AddNode(t.Context(), "worker-1")
	check(t, err)
	node.StartKubelet()
	m.kubeconfig = l.AdminKubeconfig
	return l
}

// run runs a script in a new scratch node, which the script setUp has prepared.
func (m machine) run(t *testing.T, setUp, script string) (output string, status int) {
	root := t.TempDir()
	source, err := filepath.Abs("..")
	check(t, err)
	shell := func(script string) (string, int) {
		cmd := exec.Command("sh", "-ec", "umask 022; sudo() { \"$@\"; }\n"+script)
		cmd.Dir, cmd.Env = root, []string{
			"PATH=" + m.bin + ":" + os.Getenv("PATH"), "HOME=" + root, "TMPDIR=" + root, "SOURCE=" + source,
			"HOOK_SYNC_ROOT=" + root, "KUBECONFIG=" + m.kubeconfig,
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil {
			t.Fatal(err)
		}
		return string(out), cmd.ProcessState.ExitCode()
	}
	if out, status := shell(setUp); status != 0 {
		t.Fatal(out)
	}
	return shell(script)
}

// stalePod belongs to a DaemonSet, mounts a package's folder, and started before the upgrade.
func stalePod(daemonSet, hostPath string) *corev1.Pod {
	controller := true
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: daemonSet + "-x7k2p", Annotations: map[string]string{lab.OwnStatus: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: daemonSet, UID: types.UID(daemonSet), Controller: &controller}},
		},
		Spec: corev1.PodSpec{
			NodeName:   "worker-1",
			Containers: []corev1.Container{{Name: "agent", Image: "agent", VolumeMounts: []corev1.VolumeMount{{Name: "agent", MountPath: "/agent"}}}},
			Volumes:    []corev1.Volume{{Name: "agent", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}}},
		},
	}
	pod.Status = lab.RunningStatus(pod, time.Now().Add(-time.Hour))
	return pod
}
