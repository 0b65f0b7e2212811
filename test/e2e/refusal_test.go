package e2e_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestEveryCommandSaysWhyItsCredentialIsRefused(t *testing.T) {
	w := newWorld(t).makeHealthy()
	expired := w.lab.CA.Sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + w.name, Organization: []string{"system:nodes"}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(-time.Hour),
	})
	for cause, user := range map[string]*clientcmdapi.AuthInfo{
		"the client certificate has expired": expired.AuthInfo(),
		"it does not accept the token":       {Token: "wrong"},
	} {
		w.connectTo(w.lab.API.URL, user)
		for _, command := range []string{"pods restart", "pods stale", "pods prune", "node drain", "node uncordon", "kill-host-pods", "fleet", "rollout status"} {
			w.run(2, append(strings.Fields(command), "--kubeconfig", w.kubeconfig())...).wantSaid(cause, "join the node to the cluster again")
		}
		w.setMarker()
		c := w.command("refresh").start()
		c.wait()
		if !strings.Contains(c.stdout.String()+c.stderr.String(), cause) {
			c.fatalf("it does not say that %s", cause)
		}
	}
}
