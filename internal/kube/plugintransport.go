package kube

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// pluginCache keeps a plugin's answer for all the clients that share credentials.
type pluginCache struct {
	running sync.Mutex
	answer  atomic.Pointer[pluginAnswer]
}

// get returns the last answer if it is still valid, and otherwise runs the plugin.
func (c *pluginCache) get(ctx context.Context, config *rest.Config) (*pluginAnswer, error) {
	c.running.Lock()
	defer c.running.Unlock()
	if last := c.answer.Load(); last != nil && (last.expires.IsZero() || time.Now().Before(last.expires)) {
		return last, nil
	}
	answer, err := runPlugin(ctx, config)
	c.answer.Store(answer)
	return answer, err
}

// pluginTransport gets the credential for each request, within that request's deadline.
type pluginTransport struct {
	config *rest.Config
	cache  *pluginCache
	base   http.RoundTripper
}

func (t *pluginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	answer, err := t.cache.get(request.Context(), t.config)
	if err != nil {
		return nil, hint.With(fmt.Errorf("%w: %w", ErrPlugin, err), "fix the kubeconfig's exec command")
	}
	if answer.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+answer.token)
	}
	response, err := t.base.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		// The next request asks the plugin again. A new certificate needs a new connection.
		t.cache.answer.CompareAndSwap(answer, nil)
		utilnet.CloseIdleConnectionsFor(t.base)
	}
	return response, err
}

// WrappedRoundTripper lets Client.Close reach the connections.
func (t *pluginTransport) WrappedRoundTripper() http.RoundTripper { return t.base }

// httpClient is rest.HTTPClientFor, except that we run a credential plugin ourselves.
func httpClient(config *rest.Config, cache *pluginCache) (*http.Client, error) {
	withoutPlugin := rest.CopyConfig(config)
	withoutPlugin.ExecProvider = nil
	settings, err := withoutPlugin.TransportConfig()
	if err != nil {
		return nil, err
	}
	// As in kubectl, any other credential in the kubeconfig wins over the plugin.
	if config.ExecProvider != nil && !settings.HasTokenAuth() && !settings.HasBasicAuth() && !settings.HasCertAuth() {
		usePlugin(settings, config, cache)
	}
	roundTripper, err := transport.New(settings)
	return &http.Client{Transport: roundTripper}, err
}

func usePlugin(settings *transport.Config, config *rest.Config, cache *pluginCache) {
	settings.Wrap(func(base http.RoundTripper) http.RoundTripper { return &pluginTransport{config, cache, base} })
	settings.TLS.GetCertHolder = &transport.GetCertHolder{GetCert: func() (*tls.Certificate, error) {
		if answer := cache.answer.Load(); answer != nil {
			return answer.certificate, nil
		}
		return nil, nil
	}}
}
