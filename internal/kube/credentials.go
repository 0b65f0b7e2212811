// Package kube connects a node to its cluster: it chooses the credentials,
// finds the node's name, and sends the few requests that hook-sync needs.
package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/strictyaml"
)

// ServiceAccountFolder is where a pod finds its service account.
const ServiceAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount"

// Origin says why a set of credentials was chosen. Its value reads as that reason.
type Origin string

// The origins besides a setting and a distribution's profile.
const (
	OriginVariable  Origin = "named by $KUBECONFIG"
	OriginInCluster Origin = "the pod's service account"
)

// Choice is a setting together with where it came from, such as "--node".
type Choice struct {
	Value, Source string
}

// Options say where to look for the credentials and the node's name.
type Options struct {
	Machine distro.Machine
	// Kubeconfig and Node are empty unless the operator has named them.
	Kubeconfig, Node Choice
	// Unattended rules out $KUBECONFIG, which may be inherited and name another cluster.
	Unattended bool
}

// ErrNoCredentials means that none of the usual places holds credentials.
var ErrNoCredentials = errors.New("cannot find a kubeconfig")

// Credentials are a server's address and the means to prove who we are to it.
type Credentials struct {
	Origin Origin
	// Path is the kubeconfig, or the service account's folder.
	Path string
	// Namespace is the one that kubectl would default to.
	Namespace string
	// Certificate is the client certificate, or nil if there is none.
	Certificate *x509.Certificate
	// Config holds the certificates as they were when read. A process that
	// lives through a rotation calls FindCredentials again for each pass.
	Config *rest.Config
}

// FindCredentials loads the first credentials that exist. One that exists but
// cannot be used is an error, since the next might name another cluster. It
// never reads ~/.kube/config unasked, and opens no connection.
func FindCredentials(ctx context.Context, o Options) (*Credentials, error) {
	if o.Kubeconfig.Value != "" {
		return loadKubeconfig(ctx, Origin("named by "+o.Kubeconfig.Source), &clientcmd.ClientConfigLoadingRules{ExplicitPath: o.Kubeconfig.Value})
	}
	var tried []string
	exists := func(path string) bool {
		if !slices.Contains(tried, path) {
			tried = append(tried, path)
		}
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist)
	}
	// kubeletsOwn follows the kubelet's --kubeconfig, and otherwise the profile. Flags
	// that cannot be read are reported where the node's name needs them.
	kubeletsOwn := func(p distro.Profile) string {
		flags, _ := ReadFlags(o.Machine, p, p.KubeletFlags...)
		// Under --root, a file outside it would be another node's.
		if named := o.Machine.Locate(flags["kubeconfig"]); named != "" && files.Within(named, o.Machine.Root) && exists(named) {
			return named
		}
		if p.Kubeconfig != "" && exists(p.Kubeconfig) {
			return p.Kubeconfig
		}
		return ""
	}
	snap := o.Machine.SnapProfile()
	if path := kubeletsOwn(snap); path != "" {
		return loadProfile(ctx, snap, path)
	}
	if list := o.Machine.Getenv("KUBECONFIG"); list != "" && !o.Unattended {
		return loadKubeconfig(ctx, OriginVariable, &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(list)})
	}
	host, account := o.Machine.Getenv("KUBERNETES_SERVICE_HOST"), filepath.Join(o.Machine.Root, ServiceAccountFolder)
	if host != "" && exists(filepath.Join(account, "token")) {
		return loadServiceAccount(account, net.JoinHostPort(host, cmp.Or(o.Machine.Getenv("KUBERNETES_SERVICE_PORT"), "443")))
	}
	for _, p := range o.Machine.Profiles() {
		if path := kubeletsOwn(p); path != "" {
			return loadProfile(ctx, p, path)
		}
	}
	return nil, hint.With(fmt.Errorf("%w: tried %s", ErrNoCredentials, strings.Join(tried, ", ")),
		`name one with --kubeconfig, or with "kubeconfig:" in the config file`)
}

// ConnectLikeKubectl makes a client from the kubeconfig that kubectl would use, given these two of its flags.
func ConnectLikeKubectl(ctx context.Context, kubeconfig, contextName string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// A migration would write to the home folder.
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = kubeconfig, nil, false
	path := strings.Join(rules.GetLoadingPrecedence(), ":")
	config, _, err := configOf(ctx, rules, contextName)
	if errors.Is(err, errEmptyKubeconfig) {
		// As in kubectl, a pod's service account comes last.
		if inCluster, notInPod := rest.InClusterConfig(); notInPod == nil {
			config, err = inCluster, nil
		}
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot use the kubeconfig %q: %w", path, err), "name an admin's kubeconfig with --kubeconfig or $KUBECONFIG")
	}
	return Connect(&Credentials{Path: path, Config: config})
}

func loadProfile(ctx context.Context, p distro.Profile, path string) (*Credentials, error) {
	return loadKubeconfig(ctx, Origin(p.Name+"'s kubelet credentials"), &clientcmd.ClientConfigLoadingRules{ExplicitPath: path})
}

func loadKubeconfig(ctx context.Context, origin Origin, rules *clientcmd.ClientConfigLoadingRules) (*Credentials, error) {
	c := &Credentials{Origin: origin, Path: cmp.Or(rules.ExplicitPath, strings.Join(rules.Precedence, ":"))}
	var err error
	if c.Config, c.Namespace, err = configOf(ctx, rules, ""); err == nil {
		err = c.readCertificates()
	}
	if err != nil {
		err = fmt.Errorf("cannot use the kubeconfig %q (%s): %w", c.Path, origin, err)
		return nil, hint.With(err, "fix that file, run as a user who may read it, or name another with --kubeconfig")
	}
	return c, nil
}

func (c *Credentials) readCertificates() error {
	config := c.Config
	if config.CertFile != "" && config.CertFile == config.KeyFile {
		// The kubelet keeps both in one file. Two reads could straddle a rotation.
		both, err := files.ReadPath(config.CertFile, maxCredentialSize)
		if err != nil {
			return err
		}
		config.CertData, config.KeyData = both, both
	}
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	if len(config.CertData) == 0 {
		return nil
	}
	chain, err := cert.ParseCertsPEM(config.CertData)
	if err == nil {
		c.Certificate = chain[0]
	}
	return err
}

func loadServiceAccount(dir, address string) (*Credentials, error) {
	c := &Credentials{Origin: OriginInCluster, Path: dir, Config: &rest.Config{
		Host:            "https://" + address,
		BearerTokenFile: filepath.Join(dir, "token"),
		TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(dir, "ca.crt")},
	}}
	namespace, _ := files.ReadPath(filepath.Join(dir, "namespace"), maxCredentialSize) // Optional, as it is for kubectl.
	c.Namespace = cmp.Or(strings.TrimSpace(string(namespace)), "default")
	err := checkFiles(c.Config.BearerTokenFile, c.Config.CAFile)
	if err == nil {
		err = c.readCertificates()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the service account in %q: %w", dir, err)
	}
	return c, nil
}

const (
	// maxCredentialSize is the limit for a kubeconfig, and for each file that it names.
	maxCredentialSize = 16 << 20
	// pipeTimeout is how long we wait for a kubeconfig that comes through a pipe.
	pipeTimeout = 10 * time.Second
)

// configOf reads the kubeconfig that rules select, and returns its
// settings for a context and that context's namespace. An empty name means the
// current context.
//
// client-go reads files with no limit on time or size, so each is checked first.
func configOf(ctx context.Context, rules *clientcmd.ClientConfigLoadingRules, contextName string) (config *rest.Config, namespace string, err error) {
	file, err := readKubeconfig(ctx, rules)
	if err != nil {
		return nil, "", err
	}
	if contextName != "" {
		file.CurrentContext = contextName
	}
	if err := checkFiles(namedFiles(file)...); err != nil {
		return nil, "", err
	}
	// The deferred loader would fall back to the pod's service account.
	loader := clientcmd.NewNonInteractiveClientConfig(*file, contextName, &clientcmd.ConfigOverrides{}, nil)
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errEmptyKubeconfig
	} else if err != nil {
		return nil, "", err
	}
	namespace, _, err = loader.Namespace()
	return config, namespace, err
}

// errEmptyKubeconfig means that a kubeconfig names no cluster.
var errEmptyKubeconfig = errors.New("it is missing or empty, or its current context names no cluster")

func readKubeconfig(ctx context.Context, rules *clientcmd.ClientConfigLoadingRules) (*clientcmdapi.Config, error) {
	names := rules.GetLoadingPrecedence()
	if len(names) != 1 || !isPipe(names[0]) {
		if err := checkFiles(names...); err != nil {
			return nil, err
		}
		return rules.Load()
	}
	ctx, cancel := context.WithTimeout(ctx, FixedTimeout(pipeTimeout))
	defer cancel()
	data, err := files.ReadPipe(ctx, names[0], maxCredentialSize)
	if err != nil {
		return nil, err
	}
	if err := strictyaml.CheckSize(data); err != nil {
		return nil, err
	}
	return clientcmd.Load(data)
}

func isPipe(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().Type() == fs.ModeNamedPipe
}

// namedFiles lists the files that the current context would have client-go read.
func namedFiles(file *clientcmdapi.Config) (names []string) {
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil
	}
	if cluster := file.Clusters[current.Cluster]; cluster != nil {
		names = append(names, cluster.CertificateAuthority)
	}
	if user := file.AuthInfos[current.AuthInfo]; user != nil {
		names = append(names, user.ClientCertificate, user.ClientKey, user.TokenFile)
	}
	return names
}

// checkFiles refuses what is no regular file, or is too large. A file that is
// missing or unreadable is left to client-go, which knows whether it is needed.
func checkFiles(names ...string) error {
	for _, name := range names {
		data, err := files.ReadPath(name, maxCredentialSize)
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable || name == os.DevNull {
			continue
		}
		if err == nil {
			err = strictyaml.CheckSize(data)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	return nil
}
