package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/hook-sync/hook-sync/internal/program"
	"github.com/hook-sync/hook-sync/internal/strictyaml"
)

// pluginTimeout is the limit for a request that has no earlier deadline.
const pluginTimeout = time.Minute

// ErrPlugin is in the error of a request whose credential plugin failed.
var ErrPlugin = errors.New("getting credentials")

// pluginAnswer is the credential that a plugin gave.
type pluginAnswer struct {
	token       string
	certificate *tls.Certificate
	expires     time.Time // zero means never
}

// runPlugin runs a kubeconfig's exec command. client-go can do that too, but it
// cannot stop one that hangs or prints without end. Versions v1 and v1beta1 of
// the protocol have the same fields.
// https://kubernetes.io/docs/reference/access-authn-authz/authentication/#client-go-credential-plugins
func runPlugin(ctx context.Context, config *rest.Config) (*pluginAnswer, error) {
	plugin := config.ExecProvider
	interactive := plugin.InteractiveMode != clientcmdapi.NeverExecInteractiveMode && term.IsTerminal(int(os.Stdin.Fd()))
	if plugin.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode && !interactive {
		return nil, fmt.Errorf("%s needs a terminal, and standard input is none", plugin.Command)
	}
	request, err := pluginRequest(config, interactive)
	if err != nil {
		return nil, err
	}
	p := program.Program{Name: plugin.Command, Args: plugin.Args, Env: os.Environ(), Stderr: os.Stderr, Timeout: pluginTimeout}
	for _, variable := range plugin.Env {
		p.Env = append(p.Env, variable.Name+"="+variable.Value)
	}
	p.Env = append(p.Env, "KUBERNETES_EXEC_INFO="+string(request))
	if interactive {
		p.In, p.Interactive = os.Stdin, true
	}
	output, err := p.Output(ctx, maxCredentialSize)
	if errors.Is(err, exec.ErrNotFound) && plugin.InstallHint != "" {
		return nil, fmt.Errorf("%w: %s", err, plugin.InstallHint)
	} else if err != nil {
		return nil, err
	}
	answer, err := parsePluginAnswer(output, plugin.APIVersion)
	if err != nil {
		return nil, fmt.Errorf("cannot use what %s printed: %w", plugin.Command, err)
	}
	return answer, nil
}

func pluginRequest(config *rest.Config, interactive bool) ([]byte, error) {
	request := clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{Kind: "ExecCredential", APIVersion: config.ExecProvider.APIVersion},
		Spec:     clientauth.ExecCredentialSpec{Interactive: interactive},
	}
	if config.ExecProvider.ProvideClusterInfo {
		cluster, err := rest.ConfigToExecCluster(config)
		if err != nil {
			return nil, err
		}
		request.Spec.Cluster = new(clientauth.Cluster)
		if err := clientauth.Convert_clientauthentication_Cluster_To_v1_Cluster(cluster, request.Spec.Cluster, nil); err != nil {
			return nil, err
		}
	}
	return json.Marshal(request)
}

func parsePluginAnswer(output []byte, apiVersion string) (*pluginAnswer, error) {
	if err := strictyaml.CheckSize(output); err != nil {
		return nil, err
	}
	var credential clientauth.ExecCredential
	if err := yaml.Unmarshal(output, &credential); err != nil { // client-go accepts YAML too.
		return nil, err
	}
	status := credential.Status
	switch {
	case status == nil || status.Token == "" && status.ClientCertificateData == "":
		return nil, errors.New("it holds neither a token nor a certificate")
	case credential.APIVersion != apiVersion:
		return nil, fmt.Errorf("it has apiVersion %q, and the kubeconfig asks for %q", credential.APIVersion, apiVersion)
	}
	answer := &pluginAnswer{token: status.Token}
	if status.ExpirationTimestamp != nil {
		answer.expires = status.ExpirationTimestamp.Time
	}
	if status.ClientCertificateData == "" {
		return answer, nil
	}
	pair, err := tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData))
	answer.certificate = &pair
	return answer, err
}
