package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestAPluginsTokenIsKeptUntilItExpiresOrIsRefused(t *testing.T) {
	for expiry, want := range map[string][]string{
		"2999-01-01T00:00:00Z": {"Bearer 1", "Bearer 1", "Bearer 2"},
		"2001-01-01T00:00:00Z": {"Bearer 1", "Bearer 2", "Bearer 3"},
	} {
		var got []string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			got = append(got, r.Header.Get("Authorization"))
			if len(got) == 2 {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		script := fmt.Sprintf(`echo >>"$0"; echo "{apiVersion: v, status: {token: '$(wc -l <"$0")', expirationTimestamp: '%s'}}"`, expiry)
		client, err := Connect(&Credentials{Config: &rest.Config{Host: server.URL, ExecProvider: &clientcmdapi.ExecConfig{
			APIVersion: "v", Command: "sh", Args: []string{"-c", script, filepath.Join(t.TempDir(), "calls")},
		}}})
		if err != nil {
			t.Fatal(err)
		}
		for range want {
			client.Request(http.MethodGet).Do(t.Context())
		}
		server.Close()
		if !slices.Equal(got, want) {
			t.Errorf("with expiry %s: got %q, want %q", expiry, got, want)
		}
	}
}
