package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hook-sync/hook-sync/test/lab"
)

// connectTo points the snap's credentials at a server.
func (w *world) connectTo(server string, user *clientcmdapi.AuthInfo) {
	w.Helper()
	w.check(w.lab.CA.WriteKubeconfig(w.kubeconfig(), server, user))
}

func (w *world) ownUser() *clientcmdapi.AuthInfo { return w.lab.CA.Node(w.name).AuthInfo() }

func plugin(script string) *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "sh", Args: []string{"-c", script},
	}}
}

// closedPort returns the address of a server that has stopped.
func closedPort() string {
	server := httptest.NewTLSServer(nil)
	server.Close()
	return server.URL
}

// serverWith starts a server that has nothing but a certificate.
func (w *world) serverWith(clients tls.ClientAuthType, template *x509.Certificate) string {
	w.Helper()
	pair := w.lab.CA.Sign(template)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	w.check(err)
	server := httptest.NewUnstartedServer(nil)
	// With TLS 1.3, the refusal of a client would race with the closing of its connection.
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: clients, MaxVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	w.Cleanup(server.Close)
	return server.URL
}

func TestDoctorTellsConnectionFaultsApart(t *testing.T) {
	w := newWorld(t).makeHealthy()
	api, now := w.lab.API.URL, time.Now()
	validFor := func(from, to time.Duration) *clientcmdapi.AuthInfo {
		return w.lab.CA.Sign(&x509.Certificate{
			Subject:     pkix.Name{CommonName: "system:node:" + w.name, Organization: []string{"system:nodes"}},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, NotBefore: now.Add(from), NotAfter: now.Add(to),
		}).AuthInfo()
	}
	loopback := []net.IP{net.IPv4(127, 0, 0, 1)}
	plain := httptest.NewServer(nil)
	defer plain.Close()
	faults := []struct {
		words, server string
		user          *clientcmdapi.AuthInfo
		kubeconfig    string
	}{
		{"connection refused", closedPort(), w.ownUser(), "ok"},
		{"lacks the name", w.serverWith(tls.NoClientCert, &x509.Certificate{DNSNames: []string{"kubernetes.default"}}), w.ownUser(), "ok"},
		{"is out of date", w.serverWith(tls.NoClientCert, &x509.Certificate{
			IPAddresses: loopback, NotBefore: now.Add(-2 * time.Hour), NotAfter: now.Add(-time.Hour),
		}), w.ownUser(), "ok"},
		{"cannot be verified", w.serverWith(tls.NoClientCert, &x509.Certificate{
			IPAddresses: loopback, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}), w.ownUser(), "ok"},
		{"ended the TLS handshake", w.serverWith(tls.RequireAnyClientCert, &x509.Certificate{IPAddresses: loopback}), &clientcmdapi.AuthInfo{Token: "t"}, "ok"},
		{"cannot get a version", w.serverWith(tls.NoClientCert, &x509.Certificate{IPAddresses: loopback}), w.ownUser(), "ok"},
		{"does not resolve", "https://no..name", w.ownUser(), "ok"}, // Too malformed to be sent to a resolver.
		{"plugin fails", api, plugin("exit 1"), "ok"},
		{"does not speak TLS", strings.Replace(plain.URL, "http", "https", 1), w.ownUser(), "ok"},
		{"certificate has expired", api, validFor(-2*time.Hour, -time.Hour), "fail"},
		{"is not yet valid", api, validFor(time.Hour, 2*time.Hour), "fail"},
		{"does not accept the token", api, &clientcmdapi.AuthInfo{Token: "not-the-secret"}, "ok"},
		{"does not accept the client certificate", api, lab.NewAuthority().Node(w.name).AuthInfo(), "ok"},
	}
	wantOnly := func(d diagnosis, words string) {
		t.Helper()
		for _, other := range faults {
			if other.words != words {
				d.want("api-server", "fail", words, "!"+other.words)
			}
		}
		d.want("node-name", "skip", "the hostname").want("permissions", "skip").want("version-skew", "skip")
		d.want("hooks", "ok").want("serving-certificate", "ok")
		if strings.Contains(d.stdout.String(), "not-the-secret") {
			d.fatalf("it printed the token")
		}
	}
	for _, fault := range faults {
		w.connectTo(fault.server, fault.user)
		wantOnly(w.doctor(1).want("kubeconfig", fault.kubeconfig), fault.words)
	}
	w.check(lab.NewAuthority().WriteKubeconfig(w.kubeconfig(), api, w.ownUser()))
	w.setMarker()
	wantOnly(w.doctor(1).want("restart", "warn", "the api-server check fails"), "wrong CA")

	w.connectTo(api, validFor(-100*time.Hour, time.Hour))
	w.doctor(0).want("kubeconfig", "warn", "expires soon")
	w.connectTo(api, &clientcmdapi.AuthInfo{ClientCertificateData: w.lab.CA.Node(w.name).Cert, ClientKeyData: w.lab.CA.Key})
	w.doctor(1).want("kubeconfig", "fail", "does not match")
	anonymous := func(cluster string) {
		w.write(w.kubeconfig(), `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {`+cluster+`}}]}`)
	}
	anonymous(`server: "` + api + `", insecure-skip-tls-verify: true`)
	w.doctor(1).want("kubeconfig", "warn", "holds no credential", "is not checked")
	closed := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusUnauthorized) }))
	defer closed.Close()
	anonymous(`server: "` + closed.URL + `", insecure-skip-tls-verify: true`)
	w.doctor(1).want("api-server", "fail", "401", "holds none", "!token")
	anonymous(`server: "` + api + `", proxy-url: "` + closedPort() + `"`)
	w.doctor(1).want("api-server", "fail", "the proxy cannot be reached")
	refusing := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusForbidden) }))
	defer refusing.Close()
	anonymous(`server: "` + api + `", proxy-url: "` + strings.Replace(refusing.URL, "//", "//user:secret@", 1) + `"`)
	w.doctor(1).want("api-server", "fail", "the proxy refuses", "403", "$NO_PROXY", "!secret", "!server's log")
	w.run(75, "pods", "restart").wantSaid("the proxy refuses", "$NO_PROXY")
	w.write(w.kubeconfig(), "{")
	w.doctor(1).want("kubeconfig", "fail", "kubelet.config").want("api-server", "skip")
	w.check(os.Remove(w.kubeconfig()))
	w.doctor(1).want("kubeconfig", "fail", "cannot find a kubeconfig")
	w.env = []string{"KUBECONFIG=" + w.node.Kubeconfig}
	w.doctor(0).want("kubeconfig", "ok", "named by $KUBECONFIG", "the daemon ignore")
}

func TestDoctorEndsWhenSomethingHangs(t *testing.T) {
	t.Parallel()
	t.Run("the handshake", func(t *testing.T) {
		w := newWorld(t).makeHealthy()
		w.slowdown = givesUp
		w.connectTo(w.lab.NewBalancer().URL, w.ownUser())
		w.doctor(1).want("api-server", "fail", "timed out").want("hooks", "ok").wantPrompt()
	})
	t.Run("every request after the first", func(t *testing.T) {
		w := newWorld(t).makeHealthy()
		w.slowdown = givesUp
		proxy := w.lab.NewProxy(w.lab.CA.Node(w.name))
		proxy.Reset(func(n int, out http.ResponseWriter, r *http.Request, server http.Handler) {
			if n == 0 {
				server.ServeHTTP(out, r)
				return
			}
			<-r.Context().Done()
		})
		w.connectTo(proxy.URL, w.ownUser())
		w.doctor(0).want("node-name", "skip").want("permissions", "skip").want("version-skew", "skip").wantPrompt()
	})
	t.Run("a credential plugin", func(t *testing.T) {
		w := newWorld(t).makeHealthy()
		w.slowdown = givesUp
		w.connectTo(w.lab.API.URL, plugin("exec 2>&-; while kill -0 $PPID; do sleep 0.2; done"))
		w.doctor(1).want("api-server", "fail", "did not end in time").want("serving-certificate", "ok").wantPrompt()
		w.run(0, "refresh").wantPrompt().wantSaid("did not end in time")
	})
}

func TestDoctorComparesTheNodesNames(t *testing.T) {
	w := newWorld(t).makeHealthy()
	// Before 1.32 a node may get any Node, so the mismatch is all that shows.
	exit, mismatch := 1, "fail"
	if strings.HasPrefix(w.nodeObject().Status.NodeInfo.KubeletVersion, "v1.31.") {
		exit, mismatch = 0, "warn"
	}
	w.connectTo(w.lab.API.URL, w.lab.CA.Node(strings.ToUpper(w.name)).AuthInfo())
	w.doctor(exit).want("node-name", mismatch, "letter case", strings.ToUpper(w.name))

	w.connectTo(w.lab.API.URL, w.ownUser())
	w.write(w.data("1/args/kubelet"), "--hostname-override="+w.addNode(w.name+"-other").Name+"\n")
	w.doctor(exit).want("node-name", mismatch, "belongs to another node", "--hostname-override")

	w.doctor(1, "--kubeconfig", w.lab.AdminKubeconfig, "--node", "absent").
		want("node-name", "fail", "not found", `--node: "absent"`, w.name+"-other").want("permissions", "skip")
}

func TestDoctorNamesTheMissingPermissions(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME-reader},
 rules: [{apiGroups: [""], resources: [pods, nodes], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: NAME-reader},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME-reader}, subjects: [{kind: User, name: NAME-reader}]}`)
	reader := w.lab.CA.User(w.name + "-reader")
	w.eventually(func() error {
		return w.lab.ClientFor(reader).Do(t.Context(), http.MethodGet, "/api/v1/nodes/"+w.name, nil, nil)
	})
	w.connectTo(w.lab.API.URL, reader.AuthInfo())
	w.doctor(1, "--node", w.name).want("permissions", "fail",
		"the restart needs: watch pods, create pods/eviction;", "the report on the Node needs: patch nodes, patch nodes/status, create events")
}

// MicroK8s runs so until its rbac addon is on. There is no binding to remove.
func TestDoctorOnlyNotesThatAServerAllowsEverything(t *testing.T) {
	l := ownLab(t, lab.Options{NoControllers: true, APIServerFlags: []string{"--authorization-mode=AlwaysAllow"}})
	w := worldIn(t, l, "node-a").makeHealthy()
	w.doctor(0).want("permissions", "ok", "does not isolate nodes", "AlwaysAllow")
	w.doctor(0, "--kubeconfig", l.AdminKubeconfig, "--node", w.name).want("permissions", "ok", "does not isolate nodes")
}

// The well-known case: an older server behind the balancer, and then the wrong cure.
func TestDoctorSeesMixedServersAndABroadBinding(t *testing.T) {
	l := ownLab(t, lab.Options{Version: "1.34", NoControllers: true})
	older, err := l.AddAPIServer(t.Context(), "1.31")
	w := worldIn(t, l, "node-a").makeHealthy()
	w.check(err)
	balancer := l.NewBalancer(l.API.URL, l.API.URL, older.URL)
	w.connectTo(balancer.URL, w.ownUser())
	w.doctor(1).want("version-skew", "fail", "more than 1 minor version apart", "v1.31.", "v1.34.", "kubelet is newer", "load balancer")

	w.switchTo("1", time.Now())
	w.connectTo(balancer.URL, w.ownUser())
	w.pod("stale")
	w.write(w.mount("1/default-hooks/other.d/10-new"), "#!/bin/sh\n")
	w.run(0, "refresh").wantSaid("version skew")
	w.read(w.data("common/hooks/other.d/10-new"))
	w.wantLeft(w.name)

	older.Stop()
	w.connectTo(l.NewBalancer(older.URL, l.API.URL, l.API.URL).URL, w.ownUser())
	w.doctor(0).want("version-skew", "warn", "of 16 fresh connections failed")

	w.connectTo(l.API.URL, w.ownUser())
	w.patchStatus(`{"nodeInfo":{"kubeletVersion":"v1.31.2-eks-7f9249a"}}`)
	w.doctor(0).want("version-skew", "ok", "v1.31.2-eks-7f9249a").want("permissions", "ok")
	w.patchStatus(`{"nodeInfo":{"kubeletVersion":"v1.30.9+k3s1"}}`)
	w.doctor(1).want("version-skew", "fail", "more than 3 minor versions older")

	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: wrong-cure},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}, subjects: [{kind: Group, name: "system:nodes"}]}`)
	w.eventually(func() error {
		return l.ClientFor(l.CA.Node(w.name)).Do(t.Context(), http.MethodGet, "/api/v1/secrets", nil, nil)
	})
	w.doctor(1).want("permissions", "warn", "wrong-cure", "system:nodes", "remove that binding")
	w.doctor(1, "--kubeconfig", l.AdminKubeconfig, "--node", w.name).want("permissions", "warn", "wrong-cure")
}
