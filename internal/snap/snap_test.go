package snap

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCommandIsTheNameThatSnapdOffers(t *testing.T) {
	root := t.TempDir()
	if err := os.Mkdir(filepath.Join(root, "bin"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"hook-sync", "hook-sync_b", "agent.hook-sync", "agent_b.hook-sync"} {
		if err := os.WriteFile(filepath.Join(root, "bin", name), nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for instance, want := range map[string]string{
		"hook-sync": "hook-sync", "hook-sync_b": "hook-sync_b",
		"agent": "agent.hook-sync", "agent_b": "agent_b.hook-sync",
		"without-the-app": "",
	} {
		s := &Snap{Instance: instance, Mount: filepath.Join(root, instance, "7")}
		if got := s.Command("hook-sync"); got != want {
			t.Errorf("in the snap %s the command is %q, want %q", instance, got, want)
		}
	}
}
