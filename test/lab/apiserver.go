package lab

import (
	"context"
	"errors"
	"net"
	"net/http"
)

// APIServer is one kube-apiserver of a lab. Its URL survives Stop and Start.
type APIServer struct {
	URL string

	lab     *Lab
	program string
	port    string
	process *process
}

// AddAPIServer starts another API server, of any version, on the lab's etcd and CA.
func (l *Lab) AddAPIServer(ctx context.Context, version string) (*APIServer, error) {
	programs, err := findTools(ctx, version)
	if err != nil {
		return nil, err
	}
	return l.addAPIServer(ctx, programs.apiServer)
}

func (l *Lab) addAPIServer(ctx context.Context, program string) (*APIServer, error) {
	address, err := freeAddress(ctx)
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(address)
	s := &APIServer{URL: "https://" + address, lab: l, program: program, port: port}
	l.atClose(s.Stop)
	return s, s.Start(ctx)
}

// Stop kills the server. Connections to it are refused until Start.
func (s *APIServer) Stop() {
	s.process.stop()
	s.process = nil
}

// Start starts a stopped server and waits until it is ready.
func (s *APIServer) Start(ctx context.Context) error {
	if s.process != nil {
		return errors.New("the API server is already running")
	}
	var err error
	if s.process, err = startProcess(s.lab.path("apiserver-"+s.port+".log"), s.program, s.flags()...); err != nil {
		return err
	}
	client := newClient(s.URL, s.lab.CA.transport(s.lab.admin()))
	defer client.http.CloseIdleConnections()
	return s.process.await(ctx, func() error {
		if err := client.Do(ctx, http.MethodGet, "/readyz", nil, nil); err != nil {
			return err
		}
		return client.Do(ctx, http.MethodGet, "/api/v1/namespaces/default", nil, nil)
	})
}

func (s *APIServer) flags() []string {
	l := s.lab
	flags := []string{
		"--etcd-servers=" + l.etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + s.port,
		// The endpoint reconciler rejects a loopback address.
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.152.183.0/24",
		"--cert-dir=" + l.Dir, "--client-ca-file=" + l.path("ca.crt"), "--token-auth-file=" + l.path("tokens.csv"),
		"--tls-cert-file=" + l.path("server.crt"), "--tls-private-key-file=" + l.path("server.key"),
		"--service-account-issuer=https://lab.invalid", "--service-account-key-file=" + l.path("sa.key"),
		"--service-account-signing-key-file=" + l.path("sa.key"),
		"--authorization-mode=RBAC,Node", "--allow-privileged",
		// Each of these needs a controller that the lab may run without.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}
	if !l.options.NoNodeRestriction {
		flags = append(flags, "--enable-admission-plugins=NodeRestriction")
	}
	return append(flags, l.options.APIServerFlags...)
}
