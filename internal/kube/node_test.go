package kube_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/test/lab"
)

func TestTheStrongestSourceNamesTheNode(t *testing.T) {
	hostname, err := os.Hostname()
	check(t, err)
	for _, c := range []struct {
		given, args, user string
		want              kube.Candidate
	}{
		{"Given", "--hostname-override=Over", "system:node:Cert", kube.Candidate{Source: kube.NameGiven, Name: "given"}},
		{"", "--hostname-override=Over", "system:node:Cert", kube.Candidate{Source: kube.NameOverride, Name: "over"}},
		{"", "--hostname-override=", "system:node:Cert", kube.Candidate{Source: kube.NameCredential, Name: "cert"}},
		{"", "", "admin", kube.Candidate{Source: kube.NameHostname, Name: strings.ToLower(hostname)}},
	} {
		root, ca := t.TempDir(), lab.NewAuthority()
		write(t, filepath.Join(root, "data/args/kubelet"), []byte(c.args))
		check(t, ca.WriteKubeconfig(filepath.Join(root, "data/credentials/kubelet.config"), nowhere, ca.User(c.user).AuthInfo()))
		settings := kube.Options{Machine: snapIn(root, nil), Node: kube.Choice{Value: c.given}}
		credentials, err := kube.FindCredentials(t.Context(), settings)
		check(t, err)
		client, err := kube.Connect(credentials)
		check(t, err)
		name, err := client.NodeName(t.Context(), settings)
		check(t, err)
		if name.Candidate != c.want {
			t.Errorf("got %v, want %v (%s)", name.Candidate, c.want, name.Explain())
		}
	}
}
