package serving

import (
	"crypto/x509"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/report"
)

// Reason names a result, as the reason of a Node's condition.
type Reason string

// The reasons.
const (
	Valid        Reason = "Valid"
	ExpiringSoon Reason = "ExpiringSoon"
	Expired      Reason = "Expired"
	// ExpiredUnverified is a certificate that has expired, but that nothing is known to check.
	ExpiredUnverified Reason = "ExpiredUnverified"
	// SelfSigned is a certificate that the API server checks, and that no CA has signed.
	SelfSigned        Reason = "SelfSigned"
	NotYetValid       Reason = "NotYetValid"
	Missing           Reason = "Missing"
	Damaged           Reason = "Damaged"
	AddressNotCovered Reason = "AddressNotCovered"
	NotChecked        Reason = "NotChecked"
)

// Result is the most serious thing to say about a certificate.
type Result struct {
	report.Finding
	Reason Reason
}

const warningPeriod = 30 * 24 * time.Hour

// Overdue reports whether a certificate that renews itself is near its end. A
// kubelet renews at 70% to 90% of the lifetime, however short that is.
func Overdue(leaf *x509.Certificate, now time.Time) bool {
	return leaf.NotAfter.Sub(now) < min(warningPeriod, leaf.NotAfter.Sub(leaf.NotBefore)/10)
}

// Check gives the result at a time, for a Node with these addresses. Its
// message changes only when the result does.
func (c Certificate) Check(now time.Time, addresses []corev1.NodeAddress) Result {
	if c.Leaf == nil {
		return c.checkAbsence()
	}
	end := report.Date(c.Leaf.NotAfter)
	uncovered, certain := c.uncovered(addresses)
	lacks := func(status report.Status) Result {
		return Result{status.Because("the serving certificate lacks the node's address %s: %s names %s", uncovered, c.Path, Names(c.Leaf)).
			Then("an API server that verifies kubelets cannot get logs or exec by that address; %s", c.renewal()), AddressNotCovered}
	}
	switch {
	case now.After(c.Leaf.NotAfter) && c.selfMade() && !c.verified:
		return Result{report.Warn.Because("the serving certificate expired on %s: %s; the kubelet signed it itself, so logs and exec "+
			"still work unless the API server verifies kubelets", end, c.Path).Then("%s", c.renewal()), ExpiredUnverified}
	case now.After(c.Leaf.NotAfter):
		return Result{report.Fail.Because("the serving certificate expired on %s: %s", end, c.Path).Then("%s", c.renewal()), Expired}
	case now.Before(c.Leaf.NotBefore):
		return Result{report.Fail.Because("the serving certificate is not yet valid: %s starts on %s", c.Path, report.Date(c.Leaf.NotBefore)).
			Then("set this machine's clock, or the signer's"), NotYetValid}
	case c.selfMade() && c.verified:
		return Result{report.Fail.Because("the serving certificate cannot be verified: the kubelet signed %s itself, "+
			"and the API server has --kubelet-certificate-authority", c.Path).Then("%s", c.renewal()), SelfSigned}
	case certain:
		return lacks(report.Fail)
	case c.Rotation && Overdue(c.Leaf, now), !c.Rotation && c.Leaf.NotAfter.Sub(now) < warningPeriod:
		return Result{report.Warn.Because("the serving certificate expires soon, on %s: %s", end, c.Path).Then("%s", c.renewal()), ExpiringSoon}
	case uncovered != "":
		return lacks(report.Warn)
	case c.selfMade():
		return Result{report.OK.Because("%s is valid until %s; the kubelet signed it itself, so no API server checks its addresses", c.Path, end), Valid}
	case len(addresses) == 0:
		return Result{report.OK.Because("%s is valid until %s; no address of the Node is known to compare", c.Path, end), Valid}
	}
	return Result{report.OK.Because("%s is valid until %s", c.Path, end), Valid}
}

func (c Certificate) checkAbsence() Result {
	switch {
	case c.Path == "":
		return Result{report.Skip.Because("%v", c.Err), NotChecked}
	case errors.Is(c.Err, fs.ErrPermission):
		return Result{report.Skip.Because("cannot read %s: %v", c.Path, c.Err).Then("run as root"), NotChecked}
	case files.Absent(c.Err) && c.Rotation:
		return Result{report.Fail.Because("the serving certificate is missing while rotation is on, so logs and exec fail: there is no %s", c.Path).
			Then("%s", c.renewal()), Missing}
	case files.Absent(c.Err):
		return Result{report.Fail.Because("the serving certificate is missing: the kubelet's settings name %s", c.Path).Then("%s", c.renewal()), Missing}
	}
	return Result{report.Fail.Because("the serving certificate is damaged: %s: %v", c.Path, c.Err).Then("%s", c.renewal()), Damaged}
}

func (c Certificate) renewal() string {
	switch {
	case c.Rotation:
		return `find this node's kubelet-serving request with "kubectl get csr", check it, and approve it with "kubectl certificate approve"`
	case c.verified || c.mayBeVerified:
		return "have the cluster's CA sign a new one, as it does when the node joins, and restart the kubelet. " +
			"Keep the old file until then: without it the kubelet signs its own, which the API server cannot verify"
	case c.selfMade():
		return "remove it and its key, and restart the kubelet, which makes a new one"
	}
	return "issue a new certificate, and restart the kubelet"
}

// selfMade recognises what a kubelet makes when it is given no certificate:
// "HOST-ca@TIME" issues it to "HOST@TIME". The issuer alone does not tell, since
// some distributions name their real CA in the same way.
func (c Certificate) selfMade() bool {
	if c.Leaf == nil {
		return false
	}
	host, _, hasTime := strings.Cut(c.Leaf.Subject.CommonName, "@")
	return hasTime && strings.HasPrefix(c.Leaf.Issuer.CommonName, host+"-ca@")
}

// uncovered returns an address that the API server may dial and the certificate
// lacks. The server dials the first address of the type that it prefers: with
// most installers InternalIP, but Hostname if left to itself.
func (c Certificate) uncovered(addresses []corev1.NodeAddress) (address string, certain bool) {
	lacking := func(types ...string) string {
		for _, kind := range types {
			i := slices.IndexFunc(addresses, func(a corev1.NodeAddress) bool { return string(a.Type) == kind })
			if i < 0 {
				continue
			}
			if c.Leaf.VerifyHostname(addresses[i].Address) == nil {
				break
			}
			return addresses[i].Address + " (" + kind + ")"
		}
		return ""
	}
	if c.selfMade() {
		return "", false
	}
	if len(c.preferred) > 0 {
		address = lacking(c.preferred...)
		return address, address != ""
	}
	if address = lacking("InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS"); address != "" {
		return address, true
	}
	return lacking("Hostname"), false
}

// Names lists the first few hosts that a certificate is good for.
func Names(leaf *x509.Certificate) string {
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) == 0 {
		return "no host"
	}
	return report.Some(names, 10, len(names))
}
