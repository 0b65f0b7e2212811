package kube

import (
	"net/http"
	"sync/atomic"
	"time"
)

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

// ServerTime gives the time by the API server's clock, which may be up to a second
// later. Before the first reply it gives this machine's time.
func (c *Client) ServerTime() time.Time {
	if last := c.clock.last.Load(); last != nil {
		return last.server.Add(time.Since(last.local))
	}
	return time.Now()
}
