package status_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/agent"
	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/sync"
)

// node is a snap in a scratch folder, with a snapctl that notes its arguments.
type node struct {
	testing.TB
	status.Reporter
	*agent.Node
}

func newNode(t testing.TB) *node {
	t.Helper()
	n, root := &node{TB: t}, t.TempDir()
	n.write(root+"/snap/1/default-hooks/x.d/10-a", "#!/bin/sh\n")
	n.write(root+"/bin/snapctl", "#!/bin/sh\nIFS='|'\necho \"$*\" >>\"$0.log\"\n")
	t.Setenv("PATH", root+"/bin:"+os.Getenv("PATH")) // The lab may need the rest to install its servers.
	settings, err := config.Resolve(config.Flags{Root: root, MetricsFile: root + "/textfiles/m.prom"}, config.Process{Environ: []string{
		"SNAP=" + root + "/snap/1", "SNAP_DATA=" + root + "/data/1", "SNAP_COMMON=" + root + "/data/common", "SNAP_REVISION=1",
	}})
	n.check(err)
	n.Node = &agent.Node{Settings: settings}
	n.sync()
	return n
}

func (n *node) check(errs ...error) {
	n.Helper()
	if err := errors.Join(errs...); err != nil {
		n.Fatal(err)
	}
}

func (n *node) write(file, text string) {
	n.Helper()
	n.check(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o755))
}

func (n *node) sync() {
	n.Helper()
	o, err := n.OpenShipped(n.Context(), nil)
	n.check(err)
	defer o.Shipped.Close()
	_, err = sync.Run(n.Context(), o)
	n.check(err)
}

func (n *node) conflict(hook string) {
	n.Helper()
	n.write(filepath.Join(n.Defaults, hook), "theirs")
	n.write(filepath.Join(n.Hooks, hook), "mine")
	n.sync()
}

// pass reports as if some time from now.
func (n *node) pass(later time.Duration) []error {
	return status.ReportAt(&n.Reporter, n.Context(), n.StatusNode(), nil, time.Now().Add(later))
}

// wantSnapctl takes the calls since the last time.
func (n *node) wantSnapctl(want string) {
	n.Helper()
	log := n.Root + "/bin/snapctl.log"
	got, _ := os.ReadFile(log)
	if n.check(os.RemoveAll(log)); strings.TrimSpace(string(got)) != want {
		n.Fatalf("snapctl got %q, want %q", got, want)
	}
}

func TestTheSnapsHealthIsSetOnAChange(t *testing.T) {
	n := newNode(t)
	n.check(n.pass(0)...)
	n.wantSnapctl("set-health|okay")
	n.check(new(status.Reporter).Report(t.Context(), n.StatusNode(), nil)...)
	n.wantSnapctl("")
	n.check(status.CheckHealth(t.Context(), n.StatusNode()))
	n.wantSnapctl("set-health|okay")

	n.write(n.Marker, "")
	n.check(n.pass(0)...)
	n.wantSnapctl("")
	n.check(n.pass(time.Hour)...)
	n.wantSnapctl("set-health|blocked|the pod restart is stuck; see hook-sync doctor|--code=restart-stuck")
	n.write(n.OptOut, "")
	n.check(n.pass(time.Hour)...)
	n.wantSnapctl("set-health|okay")

	n.conflict("x.d/10-a")
	n.check(n.pass(time.Hour)...)
	n.wantSnapctl("set-health|blocked|1 hook conflict; see hook-sync status|--code=hook-conflict")
	// Resolved with no command, by copying the shipped hook.
	n.check(n.pass(time.Hour)...)
	n.write(filepath.Join(n.Hooks, "x.d/10-a"), "theirs")
	n.check(n.pass(time.Hour)...)
	n.wantSnapctl("set-health|okay")
}

func TestAHealthThatConfigureMayHaveErasedIsSetAgain(t *testing.T) {
	const blocked = "set-health|blocked|1 hook conflict; see hook-sync status|--code=hook-conflict"
	n := newNode(t)
	n.conflict("x.d/10-a")
	n.check(n.pass(0)...)
	n.wantSnapctl(blocked)
	n.check(new(status.Reporter).Report(t.Context(), n.StatusNode(), nil)...)
	n.wantSnapctl(blocked)
	later := time.Now().Add(time.Hour)
	n.check(status.ReportAt(&n.Reporter, t.Context(), n.StatusNode(), nil, later)...)
	n.wantSnapctl(blocked)
	n.check(status.ReportAt(&n.Reporter, t.Context(), n.StatusNode(), nil, later)...)
	n.wantSnapctl("")
}

func TestOnlyOurOwnSnapGetsAHealth(t *testing.T) {
	n := newNode(t)
	n.Snap.Outside = true
	n.check(n.pass(0)...)
	if status.CheckHealth(t.Context(), n.StatusNode()) == nil {
		t.Error("check-health worked outside a snap")
	}
	n.wantSnapctl("")
	n.Process.Executable = n.Snap.Mount + "/bin/hook-sync"
	n.check(n.pass(0)...)
	n.wantSnapctl("set-health|okay")
}

func TestAFailedSnapctlIsTriedAgain(t *testing.T) {
	n := newNode(t)
	snapctl := n.Root + "/bin/snapctl"
	n.check(os.Rename(snapctl, snapctl+".good"))
	n.write(snapctl, "#!/bin/sh\necho no daemon; exit 1\n")
	if failures := n.pass(0); len(failures) != 1 || !strings.Contains(failures[0].Error(), "no daemon") {
		t.Fatalf("got %v", failures)
	}
	n.check(os.Rename(snapctl+".good", snapctl))
	n.check(n.pass(0)...)
	n.wantSnapctl("set-health|okay")
}
