package serving

import (
	"crypto/x509"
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
	type files map[string]string
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"no kubelet":                      {nil, "skip NotChecked"},
		"static":                          {files{static: good}, "ok Valid"},
		"the kubelet's own":               {files{static: string(selfMade)}, "ok Valid"},
		"k3s":                             {files{"var/lib/rancher/k3s/agent/serving-kubelet.crt": expired}, "fail Expired"},
		"rotation on, old static file":    {files{configFile: on, static: good}, "fail Missing"},
		"rotation on, as Windows saves":   {files{configFile: "\ufeff# on\r\nserverTLSBootstrap: true\r\n", rotated: good, static: expired}, "ok Valid"},
		"rotation off, old rotated file":  {files{configFile: "kind: KubeletConfiguration\n", rotated: expired, static: good}, "ok Valid"},
		"the flag beats the config":       {files{configFile: on, flags: `KUBELET_KUBEADM_ARGS="--rotate-server-certificates=false"`, static: good}, "ok Valid"},
		"a drop-in":                       {files{flags: "--config-dir=/drop-ins", "drop-ins/1.conf": `{"serverTLSBootstrap": true}`}, "fail Missing"},
		"a file named by the config":      {files{configFile: "tlsCertFile: own.crt\n", "var/lib/kubelet/own.crt": expired, static: good}, "fail Expired"},
		"a file named by a flag, missing": {files{flags: "--tls-cert-file /no/own.crt", static: good}, "fail Missing"},
		"a named file until rotation":     {files{configFile: on + "tlsCertFile: /own/k.crt\n", "own/k.crt": good}, "ok Valid"},
		"a variable that is not set":      {files{flags: "--tls-cert-file=$CERTS/own.crt"}, "skip NotChecked"},
		"a snap beside an old kubeadm":    {files{configFile: on, "snap/args/kubelet": "--cert-dir=${SNAP_COMMON}", "common/kubelet.crt": good}, "ok Valid"},
		"a damaged config":                {files{configFile: "{", static: good}, "skip NotChecked"},
		"a damaged certificate":           {files{static: "junk"}, "fail Damaged"},
		"from the future":                 {files{static: issue(-day, 300*day, both...)}, "fail NotYetValid"},
		"static, near its end":            {files{static: issue(day, 29*day, both...)}, "warn ExpiringSoon"},
		"rotated, short-lived":            {files{configFile: on, rotated: issue(day, day, both...)}, "ok Valid"},
		"rotated, with no settings seen":  {files{rotated: issue(20*day, 25*day, both...)}, "ok Valid"},
		"rotated, overdue":                {files{configFile: on, rotated: issue(19*day, day, both...)}, "warn ExpiringSoon"},
		"no InternalIP":                   {files{static: issue(day, 300*day, "node-a")}, "fail AddressNotCovered"},
		"no Hostname":                     {files{static: issue(day, 300*day, "192.0.2.7")}, "warn AddressNotCovered"},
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
		if later := Find(s).Check(now.Add(time.Hour), addresses); later != v {
			t.Errorf("%s: an hour later the Node would be told %s", name, later.Finding)
		}
	}
}
