package lab

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	stdsync "sync"
)

// Interceptor handles the nth request of a proxy, counted from 0. It may pass
// the request on to the API server, answer it itself, or both.
type Interceptor func(n int, w http.ResponseWriter, r *http.Request, server http.Handler)

// Request is what a proxy remembers of one request.
type Request struct {
	Method string
	URL    *url.URL
}

// Proxy stands between a client and the lab's API server, to count requests or to make them fail.
type Proxy struct {
	URL string

	server *httptest.Server

	mu        stdsync.Mutex
	requests  []Request
	intercept Interceptor
}

// NewProxy starts a proxy that sends every request on as user.
func (l *Lab) NewProxy(user KeyPair) *Proxy {
	target, quiet := must(url.Parse(l.API.URL)), log.New(io.Discard, "", 0)
	transport := l.CA.transport(user)
	upstream := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}
	p := &Proxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A client stops sending its body when a refusal arrives early, and
		// ReverseProxy would wait for the rest before it ends the reply.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))

		p.mu.Lock()
		n, intercept := len(p.requests), p.intercept
		p.requests = append(p.requests, Request{r.Method, r.URL})
		p.mu.Unlock()
		if intercept == nil {
			upstream.ServeHTTP(w, r)
			return
		}
		intercept(n, w, r, upstream)
	}))
	p.server.EnableHTTP2 = true
	p.server.Config.ErrorLog = quiet
	p.server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{l.CA.Server().tls()}}
	p.server.StartTLS()
	p.URL = p.server.URL
	l.atClose(func() {
		p.Disconnect()
		p.server.Close()
		transport.CloseIdleConnections()
	})
	return p
}

// Reset forgets the requests so far and sets the interceptor. With nil, every request passes.
func (p *Proxy) Reset(intercept Interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests, p.intercept = nil, intercept
}

// Requests gives the requests since the last Reset, in the order of their arrival.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Disconnect closes every client's connection, with whatever is in flight on it.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }
