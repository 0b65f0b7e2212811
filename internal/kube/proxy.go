package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// ProxyHint says what to do about a proxy that does not let us through.
const ProxyHint = "add the API server to $NO_PROXY, or correct $HTTPS_PROXY or the kubeconfig's proxy-url"

// ProxyError means that a proxy refused to connect us to the API server.
type ProxyError struct {
	// Proxy is its host and port, without the password that its URL may hold.
	Proxy  string
	Status string
}

func (e *ProxyError) Error() string {
	return fmt.Sprintf("the proxy refuses the connection: %s answers %.80q", e.Proxy, e.Status)
}

// reportProxyRefusals has a transport return a ProxyError. Left alone, net/http
// gives only the word "Forbidden", which reads like the API server's answer.
func reportProxyRefusals(transport http.RoundTripper) http.RoundTripper {
	switch t := transport.(type) {
	case *http.Transport:
		t.OnProxyConnectResponse = func(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
			if response.StatusCode == http.StatusOK {
				return nil
			}
			return hint.With(&ProxyError{proxy.Host, response.Status}, "%s", ProxyHint)
		}
	case utilnet.RoundTripperWrapper:
		reportProxyRefusals(t.WrappedRoundTripper())
	}
	return transport
}
