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
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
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

// Retry sends a request up to three times, if it fails for a temporary reason or is a
// list that the server forgot halfway. It does not try again if the server is down:
// inside a snap's post-refresh hook it always is, and stays so.
func Retry(request func() error) error {
	return retry.OnError(wait.Backoff{Steps: 3, Duration: 100 * time.Millisecond, Factor: 4}, func(err error) bool {
		return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
			Temporary(err) && !Down(err) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
	}, request)
}

// RetryOnConflict is Retry for a function that reads an object and writes it back. It
// also begins again if someone else has written the object in between.
func RetryOnConflict(change func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.3, Jitter: 1}, func() error { return Retry(change) })
}
