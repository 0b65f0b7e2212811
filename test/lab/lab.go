// Package lab runs a throwaway Kubernetes control plane on loopback for tests,
// the demo and the benchmark: real etcd, kube-apiserver and
// kube-controller-manager, with stand-ins for the scheduler and the kubelets.
// It needs no root. The product never imports it.
package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	stdsync "sync"
)

// Options describe a lab. The zero value is the usual one.
type Options struct {
	// Version is a Kubernetes version such as "1.31". See VersionVariable.
	Version string
	// NoNodeRestriction turns that admission plugin off, as MicroK8s does.
	NoNodeRestriction bool
	// NoControllers leaves the controller manager out: nothing replaces a
	// pod or observes a budget.
	NoControllers bool
	// Tokens maps bearer tokens to the names of the nodes that hold them.
	Tokens map[string]string
	// APIServerFlags are added to the command line of every API server.
	APIServerFlags []string
}

// Lab is a running control plane. Its embedded Client has an admin's rights.
type Lab struct {
	*Client

	// Dir is the lab's scratch folder. Close removes it.
	Dir string
	// CA signs every certificate of the lab.
	CA *Authority
	// API is the first API server, the one that Client and the stand-ins use.
	API *APIServer
	// AdminKubeconfig is the path of a kubeconfig for API in system:masters.
	AdminKubeconfig string

	options Options
	etcdURL string
	// life ends at Close, and with it every goroutine in standIns.
	life     context.Context
	end      context.CancelFunc
	standIns stdsync.WaitGroup

	mu       stdsync.Mutex
	cleanups []func()
}

// Start brings a lab up, installing its programs first if need be. ctx bounds
// only the start. The lab's processes die with this one even without Close.
func Start(ctx context.Context, options Options) (*Lab, error) {
	programs, err := findTools(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	if programs.controllerManager == "" && !options.NoControllers {
		return nil, ErrNoControllerManager
	}
	dir, err := os.MkdirTemp("", "hook-sync-lab-")
	if err != nil {
		return nil, err
	}
	l := &Lab{Dir: dir, CA: NewAuthority(), AdminKubeconfig: filepath.Join(dir, "admin.kubeconfig"), options: options}
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := l.start(ctx, programs); err != nil {
		l.Close()
		return nil, fmt.Errorf("cannot start the lab: %w", err)
	}
	return l, nil
}

// Close stops everything and removes Dir.
func (l *Lab) Close() {
	l.end()
	l.standIns.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cleanup := range l.cleanups {
		cleanup()
	}
	l.cleanups = nil
	_ = os.RemoveAll(l.Dir) // A scratch folder that stays behind harms nothing.
}

func (l *Lab) atClose(cleanup func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups = append([]func(){cleanup}, l.cleanups...)
}

func (l *Lab) path(name string) string { return filepath.Join(l.Dir, name) }

func (l *Lab) admin() KeyPair { return l.CA.User("admin", "system:masters") }

func (l *Lab) start(ctx context.Context, programs tools) error {
	var tokens strings.Builder
	for token, node := range l.options.Tokens {
		fmt.Fprintf(&tokens, "%s,system:node:%s,%s,system:nodes\n", token, node, node)
	}
	err := errors.Join(l.CA.write(l.path("ca")), l.CA.Server().write(l.path("server")),
		l.CA.User("service-accounts").write(l.path("sa")), os.WriteFile(l.path("tokens.csv"), []byte(tokens.String()), 0o600))
	if err != nil {
		return err
	}
	if err := l.startEtcd(ctx, programs.etcd); err != nil {
		return err
	}
	if l.API, err = l.addAPIServer(ctx, programs.apiServer); err != nil {
		return err
	}
	l.Client = l.ClientFor(l.admin())
	if err := l.CA.WriteKubeconfig(l.AdminKubeconfig, l.API.URL, l.admin().AuthInfo()); err != nil {
		return err
	}
	l.standIns.Go(func() { l.schedule(l.life) })
	if l.options.NoControllers {
		return nil
	}
	return l.startControllers(ctx, programs.controllerManager)
}

func (l *Lab) startEtcd(ctx context.Context, program string) error {
	client, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	peer, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	l.etcdURL, peer = "http://"+client, "http://"+peer
	p, err := startProcess(l.path("etcd.log"), program, "--name=lab", "--data-dir="+l.path("etcd"),
		"--listen-client-urls="+l.etcdURL, "--advertise-client-urls="+l.etcdURL,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=lab="+peer,
		"--heartbeat-interval=20", "--election-timeout=200", "--unsafe-no-fsync")
	if err != nil {
		return err
	}
	l.atClose(p.stop)
	return p.await(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", client)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// startControllers runs only the controllers that replace pods, observe
// budgets and collect garbage. The node controller would mark every Node
// unreachable, since no stand-in renews a lease.
func (l *Lab) startControllers(ctx context.Context, program string) error {
	p, err := startProcess(l.path("controllers.log"), program, "--kubeconfig="+l.AdminKubeconfig,
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000",
		"--controllers=deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector,serviceaccount")
	if err != nil {
		return err
	}
	l.atClose(p.stop)
	return p.await(ctx, func() error {
		return l.Do(ctx, http.MethodGet, "/api/v1/namespaces/default/serviceaccounts/default", nil, nil)
	})
}
