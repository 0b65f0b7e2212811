//go:build packages

package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// packageManager installs a package into the world's root. It runs the package's
// scripts in a chroot there, which holds only busybox and the kubelet's credentials.
type packageManager struct {
	*world
	format string
}

func newPackageManager(w *world, format string) packageManager {
	w.Helper()
	for _, folder := range []string{"tmp", "var/tmp", "var/lib/dpkg"} {
		w.check(os.MkdirAll(filepath.Join(w.root, folder), 0o755))
	}
	busybox, err := exec.LookPath("busybox")
	w.check(err)
	w.write(w.root+"/bin/sh", w.read(busybox))
	w.write(w.root+"/dev/null", "")
	w.write(w.root+"/usr/bin/systemctl", "#!/bin/sh\necho \"$@\" >>/tmp/systemctl\n")
	w.write(w.root+"/etc/kubernetes/kubelet.conf", w.read(w.kubeconfig()))
	return packageManager{w, format}
}

// install takes a pattern below $RELEASES, which "make test-packages" has built.
func (m packageManager) install(pattern string) string {
	m.Helper()
	found, _ := filepath.Glob(filepath.Join(os.Getenv("RELEASES"), pattern+"."+m.format))
	if len(found) != 1 {
		m.Fatalf(`%s matches %q; run "make test-packages PARTS=example"`, pattern, found)
	}
	if m.format == "rpm" { // The chroot's /bin/sh is in no package, hence --nodeps.
		return m.manage("--upgrade", "--replacepkgs", "--nodeps", found[0])
	}
	return m.manage("--install", found[0])
}

func (m packageManager) manage(flags ...string) string {
	m.Helper()
	args := append([]string{"dpkg", "--root", m.root, "--log", os.DevNull}, flags...)
	if m.format == "rpm" {
		args = append([]string{"rpm", "--root", m.root, "--dbpath", "/var/lib/rpm"}, flags...)
	}
	if os.Geteuid() != 0 {
		args = append([]string{"unshare", "--map-root-user"}, args...)
	}
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		m.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

const exampleDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: example-agent, namespace: NAME}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {kubernetes.io/hostname: NAME}
      containers: [{name: main, image: image}]
      volumes: [{name: host, hostPath: {path: /opt/example-agent}}]
`

func TestExamplePackage(t *testing.T) {
	for _, format := range []string{"deb", "rpm"} {
		t.Run(format, func(t *testing.T) {
			w := newWorld(t)
			w.apply(exampleDaemonSet)
			stale := w.awaitReady(1)
			m := newPackageManager(w, format)
			m.install("1/hook-sync*")
			if said := m.install("examples/*1.0.0*"); !strings.Contains(said, "no pod is restarted") || len(w.node.Removed()) > 0 {
				t.Fatalf("the first install said\n%s", said)
			}

			edited, fixed := w.root+"/etc/example-agent/hooks/post-refresh.d/10-announce", w.root+"/etc/example-agent/hooks/reconcile.d/20-check-config"
			edit := w.read(edited) + "echo my edit\n"
			w.write(edited, edit)
			said := m.install("examples/*2.0.0*")
			if w.read(edited) != edit || !strings.Contains(w.read(fixed), "# the fix") || !strings.Contains(said, "my edit") {
				t.Fatalf("the upgrade said\n%s", said)
			}
			w.wantRestartedOnce(0, stale)

			// Neither the same version again nor an upgrade of hook-sync restarts the pod or hides the conflict.
			m.install("examples/*2.0.0*")
			m.install("2/hook-sync*")
			w.wantRestartedOnce(0, stale)
			w.eventually(func() error {
				w.run(0, "--package", "example-agent", "refresh") // A busy machine may have been too slow for the script's report.
				return w.published("post-refresh.d/10-announce")
			})
			w.fleetRow(1, "--package", "example-agent")

			const unit = " hook-sync@example-agent.service\n"
			if calls := w.read(w.root + "/tmp/systemctl"); !strings.Contains(calls, "enable"+unit) || strings.Contains(calls, "disable"+unit) {
				t.Fatalf("systemctl was told\n%s", calls)
			}
			m.manage(map[string]string{"deb": "--remove", "rpm": "--erase"}[format], "example-agent")
			if calls := w.read(w.root + "/tmp/systemctl"); !strings.HasSuffix(calls, "disable"+unit) {
				t.Errorf("after the removal, systemctl was told\n%s", calls)
			}
			w.wantReports("hook-sync")
		})
	}
}
