package kube

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/strictyaml"
)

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
