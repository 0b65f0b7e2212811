package e2e_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hook-sync/hook-sync/test/lab"
)

const restartHook = "reconcile.d/10-pods-restart"

// upgrade installs revision 1, whose restart hook is broken, and then makes
// revision 2 current, which has the hook that we ship. It returns that hook.
func (w *world) upgrade() string {
	w.Helper()
	w.write(w.mount("1/default-hooks", restartHook), "#!/bin/sh\nexit 1\n")
	w.run(0, "refresh")
	shipped := w.read("../../default-hooks/" + restartHook)
	w.write(w.mount("2/default-hooks", restartHook), shipped)
	w.switchTo("2", time.Now())
	return shipped
}

func (w *world) wantHook(want string) {
	w.Helper()
	if got := w.read(w.data("common/hooks", restartHook)); got != want {
		w.Fatalf("the installed hook is\n%s", got)
	}
}

func TestRefreshWorksWhereAnUnfilteredListIsForbidden(t *testing.T) {
	w := newWorld(t)
	w.workload("DaemonSet", "cni", 1)
	stale := w.awaitReady(1)
	shipped := w.upgrade()

	err := w.lab.ClientFor(w.lab.CA.Node(w.name)).Do(t.Context(), http.MethodGet, "/api/v1/pods", nil, nil)
	version := w.nodeObject().Status.NodeInfo.KubeletVersion
	if allowed := strings.HasPrefix(version, "v1.31."); allowed && err != nil || !allowed && !apierrors.IsForbidden(err) {
		t.Fatalf("on %s, an unfiltered list gave %v", version, err)
	}

	before := w.files()
	w.proxy.Reset(nil)
	w.run(0, "refresh", "--dry-run", "-o", "json").wantPods(map[string]string{stale[0].Name: "evict planned"})
	if w.files() != before || w.writes() > 0 {
		t.Fatalf("the dry run changed something; it sent %v", w.proxy.Requests())
	}
	w.run(0, "refresh", "-o", "json").wantPods(map[string]string{stale[0].Name: "evict done"})
	w.wantHook(shipped)
	w.wantMarker(false)
	w.awaitReady(1)
	w.run(0, "refresh")
	w.wantRestartedOnce(0, stale)
}

func TestARefreshWithAnAdminsRightsKeepsToItsNode(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoNodeRestriction: true, NoControllers: true}), "node-a")
	other := w.addNode("node-b").Name
	w.pod("ours")
	w.pod("theirs", onNode(other))
	w.upgrade()
	w.run(0, "refresh", "--kubeconfig", w.lab.AdminKubeconfig, "--node", w.name)
	w.wantLeft(w.name)
	w.wantLeft(other, "theirs")
}

func TestARestartWaitsForTheAPIServerToComeBack(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoControllers: true}), "node-a")
	w.pod("stale")
	shipped := w.upgrade()
	w.write(w.kubeconfig(), w.read(w.node.Kubeconfig))

	w.lab.API.Stop()
	w.run(0, "refresh", "--dry-run").wantPrompt().wantSaid("connection refused")
	w.run(0, "refresh").wantPrompt().wantSaid("connection refused")
	w.wantHook(shipped)
	w.restart(75).wantPrompt().wantPods(nil)
	w.run(75, "node", "drain").wantPrompt()
	w.wantMarker(true)

	w.check(w.lab.API.Start(t.Context()))
	w.eventually(func() error { // The node authorizer learns of the pods a moment after the start.
		return w.lab.ClientFor(w.lab.CA.Node(w.name)).Do(t.Context(), http.MethodGet, lab.PodPath(w.newPod("stale")), nil, nil)
	})
	w.run(0, "run", "reconcile").wantSaid("Restarted node-a/stale.")
	w.wantLeft(w.name)
	w.wantMarker(false)

	w.pod("stale")
	before := w.files()
	w.run(0, "run", "reconcile")
	w.wantLeft(w.name, "stale")
	if w.files() != before {
		t.Errorf("one more pass changed the files to\n%s", w.files())
	}
}

// A worker has only the kubelet's files: a kubeconfig that names a server
// elsewhere, and a link to a certificate that the kubelet replaces.
func TestTheDaemonOnAWorkerFollowsARotatedCertificate(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.upgrade()
	current := w.data("2/certs/kubelet-client-current.pem")
	rotate := func(name string, pair lab.KeyPair) {
		w.write(w.data("2/certs", name), string(pair.Cert)+string(pair.Key))
		w.check(os.Symlink(name, current+".new"))
		w.check(os.Rename(current+".new", current))
	}
	rotate("old.pem", w.lab.CA.Sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + w.name, Organization: []string{"system:nodes"}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		NotBefore:   time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(-time.Hour),
	}))
	w.check(w.lab.CA.WriteKubeconfig(w.kubeconfig(), w.lab.API.URL, &clientcmdapi.AuthInfo{ClientCertificate: current, ClientKey: current}))

	log, err := os.CreateTemp(t.TempDir(), "log")
	w.check(err)
	defer log.Close()
	daemon := w.command("daemon", "--every", "200ms")
	daemon.Stdout, daemon.Stderr = log, log
	daemon.start()
	w.eventually(func() error {
		if said := w.read(log.Name()); !strings.Contains(said, "Unauthorized") {
			return errors.New("the expired certificate was not refused: " + said)
		}
		return nil
	})
	w.wantLeft(w.name, "stale")

	rotate("new.pem", w.lab.CA.Node(w.name))
	w.eventually(func() error {
		if _, err := os.Lstat(w.marker()); err == nil {
			return errors.New("the restart is still pending: " + w.read(log.Name()))
		}
		return nil
	})
	w.wantLeft(w.name)
	w.check(daemon.Process.Signal(syscall.SIGTERM))
	daemon.wantExit(0)
}
