package agent

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/events"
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
	return &Node{s}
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
