package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestToolsComeFromTheFirstPlaceThatHasThem(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", root+"/path")
	t.Setenv("XDG_CACHE_HOME", root+"/cache")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	t.Setenv(VersionVariable, "")
	script := func(name, body string) {
		t.Helper()
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	programs := func(dir string, names ...string) {
		for _, name := range names {
			script(dir+"/"+name, "echo Kubernetes v1.33.1")
		}
	}
	want := func(version, dir string) {
		t.Helper()
		if got, err := findTools(t.Context(), version); err != nil || got.apiServer != filepath.Join(root, dir, apiServer) {
			t.Errorf("for version %q, got %v, %v; want those in %s", version, got, err, dir)
		}
	}

	if _, err := findTools(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "install micromamba") {
		t.Errorf("with nothing at hand, got %v", err)
	}
	programs("envtest", etcd, apiServer)
	script("path/setup-envtest", "echo "+root+"/envtest")
	want("", "envtest")

	programs("assets", etcd, apiServer)
	t.Setenv("KUBEBUILDER_ASSETS", root+"/assets")
	want("", "assets")

	programs("package/bin", etcd, apiServer, controllerManager)
	script("path/mamba", `/bin/cp -R `+root+`/package "$5"`)
	want("", "cache/hook-sync/lab/1.34.3/bin")

	programs("assets", controllerManager)
	want("", "assets")
	want("1.33", "assets")
	want("1.31", "cache/hook-sync/lab/1.31.4/bin")
}
