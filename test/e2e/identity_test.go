package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hook-sync/hook-sync/test/lab"
)

func TestEveryKindOfCredentialWorks(t *testing.T) {
	t.Parallel()
	w := worldIn(t, shared, tokenNode)
	pair := w.lab.CA.Node(w.name)
	w.write(w.data("1/certs/kubelet.crt"), string(pair.Cert))
	w.write(w.data("1/certs/kubelet.key"), string(pair.Key))
	w.write(w.data("1/certs/token"), nodeToken+"\n")
	for name, user := range map[string]*clientcmdapi.AuthInfo{
		"embedded":   pair.AuthInfo(),
		"files":      {ClientCertificate: "../certs/kubelet.crt", ClientKey: w.data("1/certs/kubelet.key")},
		"token":      {Token: nodeToken},
		"token-file": {TokenFile: w.data("1/certs/token")},
	} {
		w.pod(name)
		w.check(w.lab.CA.WriteKubeconfig(w.kubeconfig(), w.lab.API.URL, user))
		w.run(0, "pods", "restart", "-o", "json").wantPods(map[string]string{name: "evict done"})
	}

	// Trying again would not mend these, so they are errors.
	w.check(w.lab.CA.WriteKubeconfig(w.kubeconfig(), w.lab.API.URL, &clientcmdapi.AuthInfo{Token: "wrong"}))
	w.run(2, "pods", "restart").wantSaid("Unauthorized")
	w.check(lab.NewAuthority().WriteKubeconfig(w.kubeconfig(), w.lab.API.URL, pair.AuthInfo()))
	w.run(2, "pods", "restart").wantSaid("unknown authority")
}

func TestAnInheritedKubeconfigIsIgnoredWhenUnattended(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.setMarker()
	w.check(os.Remove(w.kubeconfig()))
	w.write(filepath.Join(w.root, ".kube/config"), w.read(w.node.Kubeconfig))
	w.env = []string{"HOME=" + w.root}
	w.run(2, "pods", "restart").wantSaid("cannot find a kubeconfig", "--kubeconfig")
	w.env = []string{"KUBECONFIG=" + w.node.Kubeconfig}
	w.restart(2).wantSaid("cannot find a kubeconfig")
	w.run(0, "pods", "restart").wantSaid("1 pod evicted")
}

func TestTheNodesNameIsFoundOrRefused(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.setMarker()
	admin, upper := "--kubeconfig="+w.lab.AdminKubeconfig, strings.ToUpper(w.name)
	found := func(flags ...string) {
		t.Helper()
		w.restart(0, append(flags, "--dry-run")...).wantPods(map[string]string{"stale": "evict planned"})
	}
	found(admin, "--node", upper)
	w.restart(2, admin, "--node", "nowhere").wantSaid(`"nowhere"`, "--node", "the hostname", "the credential")
	w.restart(2, "--node", "nowhere").wantSaid(`the credential: "` + w.name)

	w.write(w.data("1/args/kubelet"), "--cert-dir=${SNAP_DATA}/certs\r\n--hostname-override "+upper+"\r\n")
	found(admin)
	w.write(w.data("1/args/kubelet"), "--hostname-override=nowhere\n")
	w.restart(2, admin).wantSaid(`--hostname-override: "nowhere"`)
	w.env = []string{"NODE_NAME=" + upper}
	found(admin)
	w.wantMarker(true)
}

func TestARenamedHostIsRefused(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	report := func(status string, ago time.Duration) {
		w.do(http.MethodPatch, "/api/v1/nodes/"+w.name+"/status", fmt.Sprintf(
			`{"status":{"conditions":[{"type":"Ready","status":%q,"lastHeartbeatTime":%q}]}}`,
			status, time.Now().Add(-ago).Format(time.RFC3339)), nil)
	}
	report("False", time.Minute)
	w.run(0, "pods", "restart", "--dry-run")
	report("Unknown", time.Minute)
	w.run(2, "pods", "restart").wantSaid("renamed")
	w.run(0, "pods", "restart", "--dry-run", "--node", w.name)
	report("True", 24*time.Hour)
	w.run(2, "pods", "restart").wantSaid("renamed")
	w.apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: NAME, namespace: kube-node-lease}, spec: {renewTime: \"" +
		time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") + "\"}}")
	w.run(0, "pods", "restart").wantSaid("1 pod evicted")
}

// MicroK8s runs without NodeRestriction, so only our own checks protect other nodes.
func TestNoOtherNodesPodIsTouchedEvenIfTheServerWouldAllowIt(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoNodeRestriction: true, NoControllers: true}), "node-a")
	other := w.addNode("node-b").Name
	w.pod("theirs", onNode(other))
	w.pod("theirs-finished", onNode(other), finishedAgo("Failed", time.Hour))
	w.proxy = w.lab.NewProxy(w.lab.CA.User("admin", "system:masters"))
	ignoreSelectors := func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "fieldSelector=", "ignored=", 1)
		server.ServeHTTP(reply, r)
	}
	for _, intercept := range []lab.Interceptor{nil, ignoreSelectors} {
		w.proxy.Reset(intercept)
		for _, args := range []string{"pods restart --if-pending", "pods restart --disable-eviction", "kill-host-pods -- -A", "node drain", "pods prune"} {
			ours := w.newPod("ours")
			if args == "pods prune" {
				finishedAgo("Failed", time.Hour)(ours)
			}
			w.check(w.lab.CreatePod(t.Context(), ours))
			w.beginRound()
			w.run(0, strings.Fields(args)...)
			w.wantLeft(w.name)
			w.wantLeft(other, "theirs", "theirs-finished")
		}
	}
}

// An admin may name another node. The record is about this one.
func TestARestartOnAnotherNodeLeavesTheRecordAlone(t *testing.T) {
	w := newWorld(t)
	other := w.addNode(w.name + "-other").Name
	w.workload("DaemonSet", "cni", 1)
	w.awaitReady(1)
	w.breakReplacements()
	w.beginRound()
	w.interrupt("is not Ready", "pods", "restart", "--if-pending", "--wait")
	w.pod("theirs", onNode(other))

	record := w.read(w.recordFile())
	for _, flag := range []string{"--dry-run", "--dry-run=none"} {
		w.admin(2, "pods", "restart", "--node", other, flag).wantSaid(fmt.Sprintf("a restart of node %q is not over", w.name))
	}
	w.wantLeft(other, "theirs")
	if w.read(w.recordFile()) != record {
		t.Error("the round has been changed")
	}

	w.restart(0) // The round ends, and its replacement is still awaited.
	record = w.read(w.recordFile())
	w.admin(0, "pods", "restart", "--node", other)
	w.wantLeft(other)
	if w.read(w.recordFile()) != record {
		t.Error("the awaited replacements have been changed")
	}
}

// This node's own passes would look for the other node's replacements here, and forget them.
func TestAPassDoesNotHurryARestartOnAnotherNode(t *testing.T) {
	w := newWorld(t)
	w.write(w.mount("1/default-hooks", restartHook), w.read("../../default-hooks/"+restartHook))
	w.refresh()
	other, web := w.addNode(w.name+"-other").Name, ownedBy("Agent", "web")
	w.pod("ours-a", web)
	w.pod("ours-b", web)
	w.pod("web-a", web, onNode(other))
	w.pod("web-b", web, onNode(other))
	restart := w.command("pods", "restart", "--node", other, "--kubeconfig", w.lab.AdminKubeconfig, "--timeout", "1h").start()
	w.eventually(func() error {
		if len(w.podsOn(other)) != 1 {
			return errors.New("no pod has gone")
		}
		return nil
	})
	w.pod("web-c", web, onNode(other), pending)
	restart.awaitSaid("waits for web-c to be Ready")
	w.refresh()
	time.Sleep(2 * time.Second) // The restart takes a step each second.
	w.wantLeft(other, "web-b", "web-c")
	w.start("web-c")
	restart.wantExit(0)
	w.wantLeft(other, "web-c")
}
