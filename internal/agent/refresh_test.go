package agent

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/test/container"
)

// cutShort is a snap whose refresh has run one of two post-refresh hooks.
// testdata/schema1 is never regenerated: every later release has to open it.
func cutShort(t *testing.T) *Node {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/schema1")); err != nil {
		t.Fatal(err)
	}
	s, err := config.Resolve(config.Flags{Root: dir}, config.Process{Environ: []string{
		"PATH=" + os.Getenv("PATH"), "SNAP_REVISION=2",
		"SNAP=" + filepath.Join(dir, "mount"), "SNAP_DATA=" + filepath.Join(dir, "data"), "SNAP_COMMON=" + filepath.Join(dir, "common"),
	}})
	if err != nil {
		t.Fatal(err)
	}
	return &Node{Settings: s}
}

func TestSchema1Opens(t *testing.T) {
	s := cutShort(t)
	snapshot, err := s.Snapshot(t.Context())
	if last := snapshot.LastRefresh; err != nil || last.Revision != "2" || len(last.Runs) != 2 || len(last.Hooks) != 2 {
		t.Errorf("%+v, %v", last, err)
	}
	r, err := Run(t.Context(), Options{Settings: s, DryRun: true})
	if err != nil || r.RevisionChanged || len(r.Runs) != 1 || r.Runs[0].Path != "post-refresh.d/2" {
		t.Errorf("%+v, %v", r, err)
	}
}

// endsAtOutput stands in for the time limit, once a hook has begun.
type endsAtOutput context.CancelFunc

func (end endsAtOutput) Write(p []byte) (int, error) {
	end()
	return len(p), nil
}

func TestHookThatIsCutShortIsLeftToTheNextRefresh(t *testing.T) {
	s := cutShort(t)
	ctx, cancel := context.WithCancel(t.Context())
	r, err := Run(ctx, Options{Settings: s, Output: endsAtOutput(cancel)})
	if err != nil || !r.Unfinished || r.Runs[1].Outcome != events.Unfinished {
		t.Fatalf("%+v, %v", r, err)
	}
	if err := os.WriteFile(filepath.Join(s.Snap.Data, "hurry"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	r, err = Run(t.Context(), Options{Settings: s})
	if err != nil || r.Unfinished || r.Runs[0].Outcome != events.Skipped || r.Runs[1].Outcome != events.OK {
		t.Fatalf("%+v, %v", r, err)
	}
}

func write(t *testing.T, file, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o755)); err != nil {
		t.Fatal(err)
	}
}

// upgraded is a host that has had revision 1 with these hooks, and is given revision 2.
func upgraded(t *testing.T, root string, hooks map[string]string) *Node {
	for path, script := range hooks {
		write(t, filepath.Join(root, "usr/share/hook-sync/default-hooks", path), "#!/bin/sh\n"+script+"\n")
	}
	at := func(revision string) *Node {
		s, err := config.Resolve(config.Flags{Root: root, Revision: revision}, config.Process{Environ: []string{"PATH=" + os.Getenv("PATH")}})
		if err != nil {
			t.Fatal(err)
		}
		return &Node{Settings: s}
	}
	if _, err := Run(t.Context(), Options{Settings: at("1"), SkipReconcile: true}); err != nil {
		t.Fatal(err)
	}
	return at("2")
}

func TestHookThatSucceededOnAFullDiskIsNotRunAgain(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	root, log := t.TempDir(), filepath.Join(t.TempDir(), "log")
	if err := unix.Mount("tmpfs", root, "tmpfs", 0, "size=1m,mode=755"); err != nil {
		t.Fatal(err)
	}
	defer unix.Unmount(root, unix.MNT_DETACH) //nolint:errcheck // The mount ends with the test's host.
	filler := filepath.Join(root, "filler")
	s := upgraded(t, root, map[string]string{
		"post-refresh.d/1": "echo 1 >>" + log + "; cat /dev/zero >" + filler + "; true",
		"post-refresh.d/2": "echo 2 >>" + log,
	})
	for range 2 {
		_, _ = Run(t.Context(), Options{Settings: s}) // It may fail, as long as it repeats nothing.
		_ = exec.Command("sh", "-c", "cat /dev/zero >>"+filler).Run()
	}
	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	r, err := Run(t.Context(), Options{Settings: s})
	if ran, _ := os.ReadFile(log); err != nil || r.Unfinished || string(ran) != "1\n2\n" {
		t.Errorf("the hooks ran as %q: %+v, %v", ran, r, err)
	}
}

func TestStrictRefreshOutwaitsALongPassOfTheDaemon(t *testing.T) {
	s := upgraded(t, t.TempDir(), map[string]string{"reconcile.d/1": "true"})
	synctest.Test(t, func(t *testing.T) {
		release, err := stored.Lock{State: s.State, Name: "reconcile.d"}.Take(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(stored.LockTimeout+20*time.Second, release)
		r, err := Run(t.Context(), Options{Settings: s, Strict: true, HookTimeout: 10 * time.Minute})
		if err != nil || len(r.Failures) > 0 || r.tryAgain || len(r.Runs) != 1 || r.Runs[0].Outcome != events.OK {
			t.Errorf("%+v, %v", r, err)
		}
	})
}

func TestControllerThatWentStaleTooOftenStaysStoppedAfterAnUpgrade(t *testing.T) {
	s := cutShort(t)
	write(t, s.stateFile("mounts.json"), `{"schema":1,"pods":["n/p"],"mounts":1,"controllers":[
		{"controller":"n/DaemonSet/cni","uid":"c","times":["2026-01-01T00:00:00Z"],"pods":["p"],"stopped":true}]}`)
	if err := s.changeRecord(func(*record) {}); err != nil {
		t.Fatal(err)
	}
	want := []pods.StaleTimes{{
		Controller: "n/DaemonSet/cni", UID: "c", Times: []time.Time{time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}, Pods: []types.UID{"p"}, Stopped: true,
	}}
	if l, err := s.readRecord(); err != nil || l.hasOldFiles || !reflect.DeepEqual(l.StaleRestarts, want) {
		t.Errorf("%+v, %v", l, err)
	}
}
