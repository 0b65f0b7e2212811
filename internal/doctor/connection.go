package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/serving"
)

func (d *doctor) kubeconfig(c *kube.Credentials) []report.Finding {
	chosen := fmt.Sprintf("%s (%s)", c.Path, c.Origin)
	findings := []report.Finding{d.credential(c, chosen)}
	if c.Config.Insecure {
		findings = append(findings, report.Warn.Because("the server's certificate is not checked: %s sets insecure-skip-tls-verify", chosen).
			Then("give it the cluster's CA instead"))
	}
	if c.Origin == kube.OriginVariable {
		findings = append(findings, report.OK.Because("refresh and the daemon ignore $KUBECONFIG: unset it to check what they use"))
	}
	return findings
}

func (d *doctor) credential(c *kube.Credentials, chosen string) report.Finding {
	switch leaf := c.Certificate; {
	case leaf == nil && c.Secret() == "":
		return report.Warn.Because("the kubeconfig holds no credential: %s", chosen).Then(kube.NoCredentialHint)
	case leaf == nil:
		return report.OK.Because("using %s, with a %s", chosen, c.Secret())
	case d.now.After(leaf.NotAfter):
		return report.Fail.Because("the client certificate expired on %s: %s", report.Date(leaf.NotAfter), chosen).Then(kube.RenewHint)
	case d.now.Before(leaf.NotBefore):
		return report.Fail.Because("the client certificate is not yet valid: %s starts on %s, and the clock says %s",
			chosen, report.Date(leaf.NotBefore), report.Date(d.now)).Then(kube.ClockHint)
	case serving.Overdue(leaf, d.now):
		return report.Warn.Because("the client certificate expires soon, on %s: %s", report.Date(leaf.NotAfter), chosen).Then(kube.RenewHint)
	default:
		return report.OK.Because("using %s, with a certificate for %q that is valid until %s", chosen, leaf.Subject.CommonName, report.Date(leaf.NotAfter))
	}
}

// apiServer asks for the version. Anyone may, but a server still answers 401 to a bad credential.
func (d *doctor) apiServer(ctx context.Context, client *kube.Client) report.Finding {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	host := client.Credentials.Config.Host
	version, err := kube.ServerVersion(ctx, client)
	switch {
	case err == nil:
		return report.OK.Because("%s answers, as version %s", host, version)
	case apierrors.IsForbidden(err):
		return report.OK.Because("%s answers, but does not tell its version", host)
	case apierrors.IsUnauthorized(err):
		return report.Fail.Of(kube.Cause(err), "")
	}
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return d.untrusted(client.Credentials, refusal)
	}
	return unreachable(host, err)
}

func (d *doctor) untrusted(c *kube.Credentials, refusal *tls.CertificateVerificationError) report.Finding {
	host := c.Config.Host
	if wrong, ok := errors.AsType[x509.HostnameError](refusal.Err); ok {
		return report.Fail.Because("the server's certificate lacks the name %q: it is valid only for %s", wrong.Host, serving.Names(wrong.Certificate)).
			Then("use one of those in %s, or add the name to the certificate's subject alternative names (SANs)", c.Path)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](refusal.Err); ok {
		return report.Fail.Because("wrong CA: the certificate of %s is signed by an unknown authority, %q", host, refusal.UnverifiedCertificates[0].Issuer.CommonName).
			Then("put the cluster's current CA into %s, or check that the address is this cluster's", c.Path)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](refusal.Err); ok && invalid.Reason == x509.Expired {
		when := "expired on " + report.Date(invalid.Cert.NotAfter)
		if d.now.Before(invalid.Cert.NotBefore) {
			when = "starts on " + report.Date(invalid.Cert.NotBefore)
		}
		return report.Fail.Because("the server's certificate is out of date: %q at %s %s", invalid.Cert.Subject.CommonName, host, when).
			Then("renew it on the control plane, or set this machine's clock")
	}
	return report.Fail.Because("the server's certificate cannot be verified at %s: %v", host, refusal.Err).Then("issue the API server a new one")
}

func unreachable(host string, err error) report.Finding {
	operation, _ := errors.AsType[*net.OpError](err)
	lookup, noSuchName := errors.AsType[*net.DNSError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	timeout, isNet := errors.AsType[net.Error](err)
	proxy, proxyRefuses := errors.AsType[*kube.ProxyError](err)
	switch {
	case errors.Is(err, kube.ErrPlugin):
		return report.Fail.Because("the credential plugin fails: %v", kube.Cause(err)).Then("fix the kubeconfig's exec command")
	case proxyRefuses:
		return report.Fail.Because("%v, so %s was not asked", proxy, host).Then("%s", kube.ProxyHint)
	case operation != nil && (operation.Op == "proxyconnect" || operation.Op == "socks connect"):
		return report.Fail.Because("the proxy cannot be reached on the way to %s: %v", host, operation.Err).
			Then("%s", kube.ProxyHint)
	case errors.Is(err, syscall.ECONNREFUSED):
		return report.Fail.Because("connection refused: nothing listens at %s", host).
			Then("start the API server, or correct the address in the kubeconfig; during a snap's refresh, wait")
	case noSuchName:
		return report.Fail.Because("the server's name does not resolve: %v", lookup).Then("correct the address in the kubeconfig, or this machine's DNS")
	case errors.Is(err, context.DeadlineExceeded), isNet && timeout.Timeout():
		return report.Fail.Because("no answer from %s: the request timed out", host).Then("check the firewall, the load balancer and the API server's load")
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return report.Fail.Because("the server does not speak TLS at %s", host).Then("correct the port in the kubeconfig")
	case operation != nil && operation.Op == "remote error":
		return report.Fail.Because("the server ended the TLS handshake at %s: %v", host, operation.Err).
			Then("check the client certificate, and any proxy in front of the API server")
	}
	return report.Fail.Because("cannot get a version from %s: %s", host, report.Clip(kube.Cause(err).Error(), 300)).
		Then("check that the address is an API server's, and read that server's log")
}
