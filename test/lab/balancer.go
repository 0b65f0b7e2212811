package lab

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
)

// Balancer is a TCP load balancer: it hands each new connection to the next server.
type Balancer struct {
	URL string

	connections atomic.Int64
}

// NewBalancer starts a balancer for servers, which are URLs. With none, it
// accepts connections and never answers.
func (l *Lab) NewBalancer(servers ...string) *Balancer {
	listener := must(new(net.ListenConfig).Listen(l.life, "tcp", "127.0.0.1:0"))
	b := &Balancer{URL: "https://" + listener.Addr().String()}
	context.AfterFunc(l.life, func() { _ = listener.Close() })
	l.standIns.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, n := "", int(b.connections.Add(1))
			if len(servers) > 0 {
				server = servers[n%len(servers)]
			}
			l.standIns.Go(func() { l.relay(client, server) })
		}
	})
	return b
}

// Connections counts the connections so far.
func (b *Balancer) Connections() int { return int(b.connections.Load()) }

func (l *Lab) relay(client net.Conn, server string) {
	defer client.Close()
	defer context.AfterFunc(l.life, func() { _ = client.Close() })()
	upstream := io.Discard
	if server != "" {
		conn, err := new(net.Dialer).DialContext(l.life, "tcp", strings.TrimPrefix(server, "https://"))
		if err != nil {
			return
		}
		defer conn.Close()
		upstream = conn
		l.standIns.Go(func() {
			defer client.Close()
			_, _ = io.Copy(client, conn) // Whichever side ends, both do.
		})
	}
	_, _ = io.Copy(upstream, client)
}
