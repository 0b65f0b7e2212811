package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// KeyPair is a certificate and its key, both in PEM.
type KeyPair struct{ Cert, Key []byte }

// Authority is the certificate authority that the lab's servers trust and are signed by.
type Authority struct {
	KeyPair

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// must is for key generation and encoding, which fail only if the lab itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority() *Authority {
	a := &Authority{}
	a.KeyPair = a.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "lab-ca"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	pair := must(tls.X509KeyPair(a.Cert, a.Key))
	a.cert = pair.Leaf
	a.key, _ = pair.PrivateKey.(*ecdsa.PrivateKey)
	return a
}

// Sign issues a certificate with a new key. It is valid for a year unless the template says otherwise.
func (a *Authority) Sign(template *x509.Certificate) KeyPair {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	}
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	cert := must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))
	return KeyPair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

// User issues a client certificate.
func (a *Authority) User(name string, groups ...string) KeyPair {
	return a.Sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// Node issues a kubelet's client certificate.
func (a *Authority) Node(name string) KeyPair { return a.User("system:node:"+name, "system:nodes") }

// Server issues a serving certificate for 127.0.0.1.
func (a *Authority) Server() KeyPair {
	return a.Sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "lab-server"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// AuthInfo gives the pair as a kubeconfig's user, with both parts embedded.
func (p KeyPair) AuthInfo() *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{ClientCertificateData: p.Cert, ClientKeyData: p.Key}
}

// WriteKubeconfig writes a kubeconfig that trusts this authority, making its folder if need be.
func (a *Authority) WriteKubeconfig(path, server string, user *clientcmdapi.AuthInfo) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: server, CertificateAuthorityData: a.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": user},
	}, path)
}

func (a *Authority) transport(user KeyPair) *http.Transport {
	roots := x509.NewCertPool()
	roots.AddCert(a.cert)
	return &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: roots, Certificates: []tls.Certificate{user.tls()},
	}}
}

func (p KeyPair) tls() tls.Certificate { return must(tls.X509KeyPair(p.Cert, p.Key)) }

// write saves the pair as base.crt and base.key.
func (p KeyPair) write(base string) error {
	if err := os.WriteFile(base+".crt", p.Cert, 0o600); err != nil {
		return err
	}
	return os.WriteFile(base+".key", p.Key, 0o600)
}
