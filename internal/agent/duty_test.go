package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/sync"
)

// No watcher records the edit here, as when the disk is full.
func TestADaemonSeesAnEditOfTheRestartHookOnceItIsClosed(t *testing.T) {
	root := t.TempDir()
	hook := filepath.Join(root, "var/snap/microk8s/common/hooks", restartHookPath)
	write(t, hook, "#!/bin/sh\n")
	write(t, filepath.Join(root, "snap/microk8s/1/default-hooks", restartHookPath), "#!/bin/sh\n")
	write(t, filepath.Join(root, "snap/microk8s/1/scripts/run-lifecycle-hooks.py"), "")
	write(t, filepath.Join(root, "var/snap/microk8s/1/args/kubelet"), "")
	for _, link := range []string{"snap/microk8s/current", "var/snap/microk8s/current"} {
		if err := os.Symlink("1", filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	settings, err := config.Resolve(config.Flags{Root: root, Snap: "microk8s"}, config.Process{})
	if err != nil {
		t.Fatal(err)
	}
	s := &Node{Settings: settings, cache: new(restartHookCache)}
	if _, err := Run(t.Context(), Options{Settings: s, SkipReconcile: true}); err != nil {
		t.Fatal(err)
	}
	want := func(state sync.HookState) {
		t.Helper()
		if got := s.duty(t.Context(), nil); got.hookState != state {
			t.Fatalf("got %+v, want the state %v", got, state)
		}
	}

	editor, err := os.OpenFile(hook, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := editor.WriteString("exit 0\n"); err != nil {
		t.Fatal(err)
	}
	want(sync.Untouched)
	if err := editor.Close(); err != nil {
		t.Fatal(err)
	}
	want(sync.Edited)
}
