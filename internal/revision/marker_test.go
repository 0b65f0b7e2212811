package revision

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/hook-sync/hook-sync/internal/snap"
)

// MicroK8s's configure hook runs chmod -R over the marker's folder, and fails if
// a name that it has listed is gone.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSetMarkerCreatesNoOtherFile(t *testing.T) {
	folder := t.TempDir()
	notify, err := fsnotify.NewWatcher()
	must(t, err)
	defer notify.Close()
	must(t, notify.Add(folder))
	tracker := Tracker{Marker: filepath.Join(folder, "marker")}
	must(t, tracker.SetMarker())
	if first := <-notify.Events; first.Name != tracker.Marker {
		t.Errorf("the first event is %v", first)
	}
}

func TestMarkerStaysWhileTheSnapsHookRuns(t *testing.T) {
	dir := t.TempDir()
	tracker := Tracker{
		State: filepath.Join(dir, "state"), Marker: filepath.Join(dir, "data/1/marker"),
		Snap: &snap.Snap{Instance: "agent", Mount: filepath.Join(dir, "snap/1"), Data: filepath.Join(dir, "data/1"), Outside: true},
	}
	configure := filepath.Join(tracker.Snap.Mount, "meta/hooks/configure")
	must(t, os.MkdirAll(filepath.Dir(configure), 0o755))
	must(t, os.WriteFile(configure, []byte("echo started\ncat\n"), 0o644))
	must(t, tracker.SetMarker())
	activation, err := tracker.Activation()
	must(t, err)

	hook := exec.Command("bash", configure)
	stdin, _ := hook.StdinPipe()
	stdout, _ := hook.StdoutPipe()
	must(t, hook.Start())
	_, _ = bufio.NewReader(stdout).ReadString('\n')
	if cleared, err := tracker.ClearMarker(t.Context(), activation); cleared || err != nil {
		t.Errorf("while the hook runs: cleared %v, %v", cleared, err)
	}
	must(t, stdin.Close())
	must(t, hook.Wait())
	if cleared, err := tracker.ClearMarker(t.Context(), activation); !cleared || err != nil {
		t.Errorf("after the hook: cleared %v, %v", cleared, err)
	}
}
