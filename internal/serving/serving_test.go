package serving

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/snap"
	"github.com/hook-sync/hook-sync/test/lab"
)

const (
	day        = 24 * time.Hour
	pki        = "var/lib/kubelet/pki/"
	configFile = "var/lib/kubelet/config.yaml"
	flags      = "var/lib/kubelet/kubeadm-flags.env"
	rotated    = pki + rotatedName
	static     = pki + staticName
)

func TestTheKubeletsFiles(t *testing.T) {
	ca, now := lab.NewAuthority(), time.Now()
	issue := func(age, left time.Duration, hosts ...string) string {
		template := &x509.Certificate{NotBefore: now.Add(-age), NotAfter: now.Add(left)}
		for _, host := range hosts {
			if ip := net.ParseIP(host); ip != nil {
				template.IPAddresses = append(template.IPAddresses, ip)
			} else {
				template.DNSNames = append(template.DNSNames, host)
			}
		}
		pair := ca.Sign(template)
		return string(pair.Key) + string(pair.Cert)
	}
	both := []string{"192.0.2.7", "NODE-A"}
	good, expired, on := issue(day, 300*day, both...), issue(300*day, -day, both...), "serverTLSBootstrap: true\n"
	selfMade, _, err := certutil.GenerateSelfSignedCertKey("node-a", nil, nil) // The kubelet calls this.
	if err != nil {
		t.Fatal(err)
	}
	addresses := []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "203.0.113.1"}, {Type: corev1.NodeInternalIP, Address: "192.0.2.7"},
		{Type: corev1.NodeInternalIP, Address: "2001:db8::7"}, {Type: corev1.NodeHostName, Address: "node-a"},
	}
	oldSelfMade, _, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: "node-a", MaxAge: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	const microK8s, verifies = "var/snap/microk8s/current/", "--kubelet-certificate-authority=${SNAP_DATA}/certs/ca.crt"
	type files map[string]string
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"no kubelet":                         {nil, "skip NotChecked"},
		"static":                             {files{static: good}, "ok Valid"},
		"the kubelet's own":                  {files{static: string(selfMade)}, "ok Valid"},
		"k3s":                                {files{"var/lib/rancher/k3s/agent/serving-kubelet.crt": expired}, "fail Expired"},
		"k3s's CA is not the kubelet's own":  {files{"var/lib/rancher/k3s/agent/serving-kubelet.crt": issuedByK3s(t)}, "fail AddressNotCovered"},
		"k3s beside an old kubeadm":          {files{"var/lib/rancher/k3s/agent/kubelet.kubeconfig": "", "var/lib/rancher/k3s/agent/serving-kubelet.crt": good, configFile: on, static: expired}, "ok Valid"},
		"k0s":                                {files{"var/lib/k0s/kubelet/pki/" + rotatedName: expired}, "fail Expired"},
		"k0s, waiting for its certificate":   {files{"run/k0s/kubelet/config.yaml": on}, "fail Missing"},
		"EKS":                                {files{"etc/eks/kubelet/environment": `NODEADM_KUBELET_ARGS="--config=/c.json --v=2"`, "c.json": `{"serverTLSBootstrap": true}`, rotated: good, static: expired}, "ok Valid"},
		"kubespray":                          {files{"etc/kubernetes/kubelet.env": "KUBELET_ARGS=\"--v=2 \\\n--config=/c.yaml \\\n \"\n", "c.yaml": on, static: good}, "fail Missing"},
		"Canonical's k8s":                    {files{"var/snap/k8s/common/args/kubelet": "", "etc/kubernetes/pki/kubelet.crt": expired}, "fail Expired"},
		"the kubelet's own, expired":         {files{static: string(oldSelfMade)}, "warn ExpiredUnverified"},
		"MicroK8s verifies it, expired":      {files{microK8s + "certs/kubelet.crt": string(oldSelfMade), microK8s + "args/kube-apiserver": verifies}, "fail Expired"},
		"MicroK8s verifies it":               {files{microK8s + "certs/kubelet.crt": string(selfMade), microK8s + "args/kube-apiserver": verifies}, "fail SelfSigned"},
		"MicroK8s may verify it":             {files{microK8s + "certs/kubelet.crt": string(oldSelfMade)}, "warn ExpiredUnverified"},
		"/etc/default beats kubeadm's flags": {files{flags: "--cert-dir=/a", "etc/default/kubelet": "KUBELET_EXTRA_ARGS=--v=2 --cert-dir=/b", "a/kubelet.crt": good, "b/kubelet.crt": expired}, "fail Expired"},
		"/etc/sysconfig":                     {files{"etc/sysconfig/kubelet": "KUBELET_EXTRA_ARGS=--rotate-server-certificates", static: good}, "fail Missing"},
		"a drop-in in a subfolder":           {files{flags: "--config-dir=/d", "d/1.conf": "serverTLSBootstrap: false", "d/2/x.conf": on, static: good}, "fail Missing"},
		"rotation on, old static file":       {files{configFile: on, static: good}, "fail Missing"},
		"rotation on, as Windows saves":      {files{configFile: "\ufeff# on\r\nserverTLSBootstrap: true\r\n", rotated: good, static: expired}, "ok Valid"},
		"rotation off, old rotated file":     {files{configFile: "kind: KubeletConfiguration\n", rotated: expired, static: good}, "ok Valid"},
		"the flag beats the config":          {files{configFile: on, flags: `KUBELET_KUBEADM_ARGS="--rotate-server-certificates=false"`, static: good}, "ok Valid"},
		"a drop-in":                          {files{flags: "--config-dir=/drop-ins", "drop-ins/1.conf": `{"serverTLSBootstrap": true}`}, "fail Missing"},
		"a file named by the config":         {files{configFile: "tlsCertFile: own.crt\n", "var/lib/kubelet/own.crt": expired, static: good}, "fail Expired"},
		"a file named by a flag, missing":    {files{flags: "--tls-cert-file /no/own.crt", static: good}, "fail Missing"},
		"a named file until rotation":        {files{configFile: on + "tlsCertFile: /own/k.crt\n", "own/k.crt": good}, "ok Valid"},
		"a variable that is not set":         {files{flags: "--tls-cert-file=$CERTS/own.crt"}, "skip NotChecked"},
		"a snap beside an old kubeadm":       {files{configFile: on, "snap/args/kubelet": "--cert-dir=${SNAP_COMMON}", "common/kubelet.crt": good}, "ok Valid"},
		"a key twice":                        {files{configFile: "serverTLSBootstrap: false\nmaxPods: 1\nmaxPods: 2\nserverTLSBootstrap: yes\n", rotated: good, static: expired}, "ok Valid"},
		"a key in the wrong case":            {files{configFile: "servertlsbootstrap: true\n", rotated: expired, static: good}, "ok Valid"},
		"a damaged config":                   {files{configFile: "{", static: good}, "skip NotChecked"},
		"a damaged certificate":              {files{static: "junk"}, "fail Damaged"},
		"from the future":                    {files{static: issue(-day, 300*day, both...)}, "fail NotYetValid"},
		"static, near its end":               {files{static: issue(day, 29*day, both...)}, "warn ExpiringSoon"},
		"rotated, short-lived":               {files{configFile: on, rotated: issue(day, day, both...)}, "ok Valid"},
		"rotated, with no settings seen":     {files{rotated: issue(20*day, 25*day, both...)}, "ok Valid"},
		"rotated, overdue":                   {files{configFile: on, rotated: issue(19*day, day, both...)}, "warn ExpiringSoon"},
		"no InternalIP":                      {files{static: issue(day, 300*day, "node-a")}, "fail AddressNotCovered"},
		"no Hostname":                        {files{static: issue(day, 300*day, "192.0.2.7")}, "warn AddressNotCovered"},
		"a snap's server dials the host": {files{
			static: issue(day, 300*day, "node-a"), "snap/args/kube-apiserver": "--kubelet-preferred-address-types=InternalDNS,Hostname,InternalIP",
		}, "ok Valid"},
	} {
		s := distro.Machine{Root: t.TempDir(), Getenv: func(string) string { return "" }}
		for file, text := range c.files {
			if strings.HasPrefix(file, "snap/") {
				s.Snap = &snap.Snap{Data: filepath.Join(s.Root, "snap"), Common: filepath.Join(s.Root, "common")}
			}
			file = filepath.Join(s.Root, file)
			if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		v := Find(s).Check(now, addresses)
		if string(v.Status)+" "+string(v.Reason) != c.want || v.Status.Bad() && v.Hint == "" {
			t.Errorf("%s: got %s %s: %s; want %s", name, v.Status, v.Reason, v.Finding, c.want)
		}
		if strings.HasPrefix(name, "MicroK8s") && strings.Contains(v.Hint, "remove") {
			t.Errorf("%s: removing it would leave one that cannot be verified: %s", name, v.Hint)
		}
		if later := Find(s).Check(now.Add(time.Hour), addresses); later != v {
			t.Errorf("%s: an hour later the Node would be told %s", name, later.Finding)
		}
	}
}

// issuedByK3s returns a certificate for the host name alone, from a CA that is
// named as k3s names its own.
func issuedByK3s(t *testing.T) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "node-a"}, DNSNames: []string{"node-a"}, NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, leaf, &x509.Certificate{Subject: pkix.Name{CommonName: "k3s-server-ca@1700000000"}}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
