package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/program"
)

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
