package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/report"
)

// Hints for a credential that cannot work.
const (
	RenewHint        = "renew it, or join the node to the cluster again"
	ClockHint        = "set this machine's clock, or the signer's"
	NoCredentialHint = "name a kubeconfig that has one, such as the kubelet's, with --kubeconfig"
)

// httpClient is rest.HTTPClientFor, with a deadline for credential plugins and a
// cause for each refusal of the credential.
func httpClient(config *rest.Config) (*http.Client, error) {
	transport, err := transportFor(config)
	return &http.Client{Transport: refusalExplainer{config, transport}}, err
}

// refusalExplainer turns a 401 into an error that names its cause. The server
// says only "Unauthorized", whatever is wrong.
type refusalExplainer struct {
	config *rest.Config
	next   http.RoundTripper
}

func (t refusalExplainer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	_ = response.Body.Close()
	why, advice := explainRefusal(t.config, time.Now())
	message := fmt.Sprintf("the API server rejects the credential (401 Unauthorized) at %s: %s", t.config.Host, why)
	return nil, hint.With(apierrors.NewUnauthorized(message), "%s", advice)
}

// WrappedRoundTripper lets Client.Close reach the connections.
func (t refusalExplainer) WrappedRoundTripper() http.RoundTripper { return t.next }

func explainRefusal(config *rest.Config, now time.Time) (why, advice string) {
	c := Credentials{Config: rest.CopyConfig(config)}
	_ = c.readCertificates() // The transport has read the same files.
	switch leaf := c.Certificate; {
	case leaf == nil && c.Secret() == "":
		return "the kubeconfig holds none", NoCredentialHint
	case leaf == nil:
		return "it does not accept the " + c.Secret(), "get a new credential, or join the node to the cluster again"
	case now.After(leaf.NotAfter):
		return "the client certificate has expired, on " + report.Date(leaf.NotAfter), RenewHint
	case now.Before(leaf.NotBefore):
		return "the client certificate is not yet valid, until " + report.Date(leaf.NotBefore), ClockHint
	default:
		return fmt.Sprintf("it does not accept the client certificate, which %q issued", leaf.Issuer.CommonName),
			"have it issued by this cluster, and check the server's clock"
	}
}

// Secret names the kind of a credential that is no certificate. It is empty if there is none.
func (c *Credentials) Secret() string {
	switch config := c.Config; {
	case config.BearerToken != "" || config.BearerTokenFile != "":
		return "token"
	case config.ExecProvider != nil:
		return "credential from a plugin"
	case config.Username != "":
		return "password"
	}
	return ""
}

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

// serverClock is a transport that reads the API server's time from its replies.
type serverClock struct {
	next http.RoundTripper
	last atomic.Pointer[clockReading]
}

type clockReading struct{ server, local time.Time }

func (c *serverClock) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := c.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(reply.Header.Get("Date")); err == nil {
		c.last.Store(&clockReading{date, time.Now()})
	}
	return reply, nil
}

// WrappedRoundTripper lets client-go find the connections that it has to close.
func (c *serverClock) WrappedRoundTripper() http.RoundTripper { return c.next }

// ErrPlugin is in the error of a request whose credential plugin failed.
var ErrPlugin = errors.New("getting credentials")

// pluginMark is in the environment of the plugins that this process starts.
var pluginMark = sync.OnceValue(func() clientcmdapi.ExecEnvVar {
	return clientcmdapi.ExecEnvVar{Name: "HOOK_SYNC_PLUGIN", Value: rand.Text()}
})

// transportFor is rest.TransportFor, except that a request's deadline also holds
// for the kubeconfig's exec command. client-go waits for that command for ever.
func transportFor(config *rest.Config) (http.RoundTripper, error) {
	if config.ExecProvider == nil {
		return rest.TransportFor(config)
	}
	plugin := *config.ExecProvider
	plugin.Env = append(slices.Clone(plugin.Env), pluginMark())
	config.ExecProvider = &plugin
	transport, err := rest.TransportFor(config)
	return pluginDeadline{plugin.Command, transport}, err
}

// pluginDeadline wraps the transport that runs a plugin.
type pluginDeadline struct {
	command string
	next    http.RoundTripper
}

func (t pluginDeadline) RoundTrip(request *http.Request) (*http.Response, error) {
	const advice = "fix the kubeconfig's exec command"
	type result struct {
		response *http.Response
		err      error
	}
	done := make(chan result, 1)
	go func() {
		response, err := t.next.RoundTrip(request) //nolint:bodyclose // Our caller closes it.
		// client-go has no type for this error.
		if err != nil && strings.HasPrefix(err.Error(), ErrPlugin.Error()) {
			err = hint.With(hint.Mark(ErrPlugin, err), advice)
		}
		done <- result{response, err}
	}()
	select {
	case r := <-done:
		return r.response, r.err
	case <-request.Context().Done():
	}
	// All else in the transport gives up at once, so what still blocks is the plugin.
	select {
	case r := <-done:
		return r.response, r.err
	case <-time.After(FixedTimeout(250 * time.Millisecond)):
	}
	// Left alive, it would block every later request, and keep our caller's stderr open.
	program.EndWithVariable(pluginMark().Name + "=" + pluginMark().Value)
	return nil, hint.With(fmt.Errorf("%w: %s did not end in time, and was killed: %w", ErrPlugin, t.command, context.DeadlineExceeded), advice)
}

// WrappedRoundTripper lets Client.Close reach the connections.
func (t pluginDeadline) WrappedRoundTripper() http.RoundTripper { return t.next }
