package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/snap"
	"github.com/hook-sync/hook-sync/sync"
)

func TestMicroK8sListAppliesOnlyToItsOwnTree(t *testing.T) {
	// The retired hook that a node installed with 1.25 still runs.
	const name, sum = "reconcile.d/10-cni-restart", "59293ec9590ce8089a44dd3ccadf4589cc8d0312d57ce7c5fb314e27f9e124e2"
	mount := filepath.Join(t.TempDir(), "1")
	own := filepath.Join(mount, "default-hooks")
	if err := os.MkdirAll(own, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct {
		instance, defaults string
		applies            bool
	}{{"microk8s", own, true}, {"microk8s_2", own, true}, {"microk8s", mount, false}, {"other", own, false}} {
		known := false
		for _, c := range earlier(&Node{Settings: &config.Settings{Defaults: row.defaults, Snap: &snap.Snap{Instance: row.instance, Mount: mount}}})[name] {
			known = known || c.Kind == sync.File && c.Sum.String() == sum && c.Executable
		}
		if known != row.applies {
			t.Errorf("%+v: %v", row, known)
		}
	}
}
