package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Temporary reports whether the same request may succeed later: the server is
// down, overloaded or failing, or the connection broke. A refusal is not
// temporary, and neither is a certificate that one side does not trust.
func Temporary(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	if err == nil || misconfigured(err) {
		return false
	}
	_, inTransport := errors.AsType[*url.Error](err)
	_, inNetwork := errors.AsType[*net.OpError](err)
	return inTransport || inNetwork || errors.Is(err, ErrNotReady) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF) ||
		// client-go has no type for a reply that breaks off.
		strings.Contains(err.Error(), "when reading response body")
}

// Down reports whether no connection to the server could be opened.
func Down(err error) bool {
	operation, ok := errors.AsType[*net.OpError](err)
	return ok && operation.Op == "dial" || err != nil && strings.Contains(err.Error(), "TLS handshake timeout")
}

func misconfigured(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	rejected := operation != nil && operation.Op == "remote error" // A TLS alert.
	return untrusted || notTLS || rejected || errors.Is(err, ErrPlugin) || errors.Is(err, http.ErrSchemeMismatch)
}

// Cause leaves the method and URL out of a transport error's text, where they
// would bury what went wrong. Temporary and Down give the same answers for it.
func Cause(err error) error {
	if transport, ok := errors.AsType[*url.Error](err); ok {
		return shortError{transport}
	}
	return err
}

type shortError struct{ transport *url.Error }

func (e shortError) Error() string { return e.transport.Err.Error() }
func (e shortError) Unwrap() error { return e.transport }
